import tracemalloc
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from streamer.learning import reducts
from streamer.learning.reducts import reduce_attributes


def compute_discernibility(rows, decisions):
    """Return the non-empty entries of the discernibility matrix (Eq 5)."""
    count = [len({d for other, d in zip(rows, decisions, strict=True) if other == row}) for row in rows]
    return [
        {a for a in range(len(rows[i])) if rows[i][a] != rows[j][a]}
        for i, j in combinations(range(len(rows)), 2)
        if decisions[i] != decisions[j] and min(count[i], count[j]) == 1
    ]


def enumerate_reducts(entries, width):
    subsets = (set(subset) for size in range(width + 1) for subset in combinations(range(width), size))
    covers = [subset for subset in subsets if all(subset & entry for entry in entries)]
    return [cover for cover in covers if not any(other < cover for other in covers)]


def reduce_full_matrix(entries, width):
    chosen = sorted({min(entry) for entry in entries if len(entry) == 1})
    core = len(chosen)
    while left := [entry for entry in entries if not entry & set(chosen)]:
        chosen.append(max(range(width), key=lambda a: sum(Fraction(width, len(e)) for e in left if a in e)))
    for a in reversed(chosen[core:]):
        if all(entry & (set(chosen) - {a}) for entry in entries):
            chosen.remove(a)
    return set(chosen)


@pytest.mark.parametrize("sampled", [False, True])
def test_random_tables_agree_with_brute_force(sampled, monkeypatch):
    if sampled:
        monkeypatch.setattr(reducts, "PAIRS", 3)
    rng, inconsistent = np.random.default_rng(0), 0
    for _ in range(400):
        width, length = rng.integers(1, 8), rng.integers(1, 25)
        values = rng.integers(rng.integers(2, 5), size=(length, width))
        decisions = rng.integers(3, size=length)
        actual = reduce_attributes({str(a): values[:, a] for a in range(width)}, decisions)
        entries = compute_discernibility(values.tolist(), decisions.tolist())
        every, reduct = enumerate_reducts(entries, width), set(map(int, actual.reduct))
        assert reduct in every
        assert set(map(int, actual.core)) == set.intersection(*every)
        assert sampled or reduct == reduce_full_matrix(entries, width)
        inconsistent += actual.inconsistent > 0
    assert 100 < inconsistent < 300


def test_a_large_table_needs_no_matrix():
    values = np.random.default_rng(0).integers(3, size=(30, 100_000))
    tracemalloc.start()
    actual = reduce_attributes(
        {f"B{a}": column for a, column in enumerate(values)}, values[[3, 11, 20]].sum(axis=0) // 3
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert actual.reduct == ["B3", "B11", "B20"]
    assert peak < 200e6


def test_more_values_than_one_integer_can_number():
    columns = {f"a{a}": np.arange(200) % 199 for a in range(20)}
    actual = reduce_attributes({**columns, "last": np.arange(200) // 199}, np.arange(200) // 199)
    assert actual.reduct == actual.core == ["last"]
