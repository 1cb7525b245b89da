from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from streamer.learning.mic import mic, mic_matrix, mic_with


def test_values_equal_minepys():
    steps = np.arange(200)
    assert mic(steps, steps + 37 * steps % 101) == pytest.approx(0.908559364626, abs=1e-11)
    shuffled = [2, 0, 5, 1, 9, 3, 12, 4, 7, 15, 6, 10, 18, 8, 13, 11, 19, 14, 17, 16]
    assert mic(range(20), shuffled) == pytest.approx(0.6, abs=1e-11)


@pytest.mark.parametrize("seed", range(10))
def test_columns_are_the_best_of_all_cuts_that_keep_ties_together(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(7, size=40), rng.choice(["a", "b"], 40)
    grids = (np.digitize(x, cuts) for count in (1, 2, 3) for cuts in combinations(range(1, 7), count))
    assert mic(x, y) == pytest.approx(max(mutual_info_score(grid, y) for grid in grids) / np.log(2))


@pytest.mark.parametrize("seed", range(5))
def test_only_the_order_of_values_counts(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=150).round(1)
    y = (x**2 + rng.normal(size=150)).round(1)
    rows = rng.permutation(150)
    assert mic(np.exp(y)[rows], 3 * x[rows]) == pytest.approx(mic(x, y), abs=1e-12)


def test_categories_have_no_order():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=300)
    y = np.where(rng.random(300) < 0.3, rng.integers(3, size=300), x)
    expected = mutual_info_score(x, y) / np.log(3)
    assert mic(np.array(list("abc"))[x], np.array(list("zxy"))[y]) == pytest.approx(expected)


def test_an_identifier_explains_little():
    labels = np.random.default_rng(0).choice(["a", "b"], 500)
    assert mic([f"id{row}" for row in range(500)], labels) < 0.1


def test_a_pair_uses_the_rows_where_both_are_present():
    rng = np.random.default_rng(0)
    x, y = rng.random(100), rng.choice(["a", "b", "c"], 100)
    assert mic([*x, np.nan, 1, 2], [*y, "a", None, ""]) == mic(x, y)
    assert mic([np.nan] * 3, [1, 2, 3]) == mic([], []) == 0


def test_a_table_gives_each_pairs_value():
    rng = np.random.default_rng(0)
    columns = [rng.random(80), rng.integers(4, size=80), rng.choice(["a", "b"], 80)]
    matrix = mic_matrix(columns)
    assert all(matrix[i, j] == matrix[j, i] == mic(columns[i], columns[j]) for i, j in combinations(range(3), 2))
    assert mic_with(columns[1:], columns[0]) == pytest.approx(matrix[0, 1:])


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="one length"):
        mic([1, 2], [1, 2, 3])
