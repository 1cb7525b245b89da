import numpy as np
import pytest
from scipy.stats import entropy

from streamer.errors import InputError
from streamer.learning.priors import grade_scores, membership_prior
from streamer.learning.weights import combine_weights, entropy_weights, judgement_weights


@pytest.mark.parametrize("size", [2, 3, 7, 19])
def test_iahp_follows_eq_9_to_13(size):
    upper = np.triu(np.log10(np.random.default_rng(size).choice([1 / 7, 1 / 2, 1, 3, 9], (size, size))), 1)
    logs = upper - upper.T
    optimal = 10 ** (logs[:, None, :] - logs[None, :, :]).mean(axis=2)
    sums = (optimal / optimal.sum(axis=0)).sum(axis=1)
    assert judgement_weights(10**logs).weights == pytest.approx(sums / sums.sum())


def test_one_slip_among_consistent_judgements_is_found():
    true = np.array([5, 4, 3, 2, 1]) / 15
    matrix = true[:, None] / true
    assert judgement_weights(matrix).consistency_ratio == pytest.approx(0, abs=1e-12)
    matrix[1, 4], matrix[4, 1] = matrix[4, 1], matrix[1, 4]
    judged = judgement_weights(matrix)
    assert judged.consistency_ratio > 0.1
    assert judged.worst == (1, 4)


def test_entropy_weights_skip_missing_scores_and_allow_zeros():
    scores = np.array([[1, 5], [0, 6], [3, np.nan], [9, 2]])
    spread = np.array([1 - entropy([1, 0, 3, 9], base=4), 1 - entropy([5, 6, 2], base=3)])
    assert entropy_weights(scores) == pytest.approx(spread / spread.sum())


def test_constant_columns():
    assert entropy_weights([[7, 0, 1], [7, 0, 2], [7, 0, 3]]).tolist() == [0, 0, 1]
    for form in ("classic", "improved"):
        assert entropy_weights(np.full((7, 2), 0.1), form).tolist() == [0.5, 0.5]


def test_the_shift_grows_to_hold_an_outlier():
    scores = np.column_stack([[0] + [90] * 29, range(30)])
    assert entropy_weights(scores, "improved") == pytest.approx(entropy_weights(scores, "improved", shift=6))
    with pytest.raises(InputError, match=r"at least 5\.39"):
        entropy_weights(scores, "improved", shift=3)


def test_a_share_is_never_negative():
    combined = combine_weights([0.4, 0.3, 0.3], [0.6, 0.2, 0.2])
    assert combined.alpha.tolist() == [0, 1]
    assert combined.weights == pytest.approx([0.6, 0.2, 0.2])


@pytest.mark.parametrize("form", ["classic", "paper"])
def test_equal_weightings_on_any_scale_combine_to_themselves(form):
    combined = combine_weights([50, 30, 20], [0.5, 0.3, 0.2], form)
    assert combined.weights == pytest.approx([0.5, 0.3, 0.2])
    assert combined.alpha == pytest.approx([0.5, 0.5])


def test_a_score_on_a_cut_counts_as_above_it():
    scores = np.array([79.9, 80, 90, np.nan])
    assert grade_scores(scores, [90, 80]).tolist() == [2, 1, 0, -1]
    assert grade_scores(scores, [80, 90]).tolist() == [0, 1, 2, -1]
    assert grade_scores(scores, [80]).tolist() == [0, 1, 1, -1]
    with pytest.raises(InputError, match="rise or fall"):
        grade_scores(scores, [80, 90, 85])


def test_a_missing_score_is_not_a_bad_one():
    assert membership_prior([[95], [85], [np.nan]]).prior.tolist() == [0.5, 0.5, 0]
