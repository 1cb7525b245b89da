import numpy as np
import pytest

from streamer.learning.priors import membership_prior
from streamer.learning.reducts import reduce_attributes
from streamer.learning.weights import combine_weights, entropy_weights
from streamer.model.model import load_model
from tests import published
from tests import published_inputs as inputs


@pytest.mark.parametrize("table", published.TABLES)
def test_computed_values_round_to_the_printed_ones_exactly_where_the_page_says(table):
    for row in published.TABLES[table]():
        assert len(row.printed) == len(row.computed)
        error = np.abs(np.subtract(row.computed, row.printed)).max()
        assert (error <= 0.5 * 10.0**-row.digits) == row.agrees, row


def test_the_page_is_current():
    text = published.PAGE.read_text("utf-8")
    assert all(f"<!-- {table} -->" in text for table in published.TABLES)
    assert text == published.render_page(), "run: python -m tests.published"


def test_the_shipped_model_contains_tables_2_6_and_7():
    spec = load_model("autonomy-paper").spec
    assert {name: " ".join(spec.stages[name].indicators) for name in inputs.STAGES} == inputs.STAGES
    corrected_priors = inputs.PRIORS | {"B10": [0.35, 0.36, 0.29], "B12": [0.298, 0.356, 0.346]}
    assert {name: spec.bayesian[name].prior for name in corrected_priors} == corrected_priors
    weights = {name: weight for node in spec.bayesian.values() for name, weight in (node.weights or {}).items()}
    assert [weights[name] for name in corrected_priors] == inputs.COMBINED


def test_the_worked_example_is_off_only_by_the_papers_rounding():
    assert all(
        np.abs(np.subtract(row.computed, row.printed)).max() < 1e-4
        for row in list(published.compare_worked_example())[:-1]
    )


def test_table_8_is_met_within_its_stated_tolerance():
    assert max(np.abs(row.computed - row.printed).max() for row in published.compare_weighted_rows()) < 0.04


def test_the_papers_unused_formulas_match_reference_values():
    improved = [0.250304062724, 0.249851223688, 0.25008070363, 0.249764009957]
    assert entropy_weights(inputs.SCORES, "improved") == pytest.approx(improved, abs=1e-11)
    prior = membership_prior(inputs.SCORES, form="improved").prior
    assert prior == pytest.approx([0.350154596477, 0.449939187455, 0.199906216068], abs=1e-11)
    for form, subjective in (("classic", 0.233414859285), ("paper", 0.481927080735)):
        assert combine_weights(inputs.SUBJECTIVE, inputs.OBJECTIVE, form).alpha[0] == pytest.approx(
            subjective, abs=1e-11
        )


def test_the_hiring_table_has_the_expected_reduct_and_core():
    *attributes, decision = zip(*inputs.HIRING, strict=True)
    result = reduce_attributes({column[0]: column[1:] for column in attributes}, decision[1:])
    assert (result.reduct, result.core) == (["Diploma", "Experience"], ["Experience"])
