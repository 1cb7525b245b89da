import gzip
import re
from functools import cache
from pathlib import Path

import numpy as np
import pyagrum
import pytest

from streamer.engine.engine import Engine
from streamer.engine.events import Reading
from streamer.errors import InputError
from streamer.model.model import load_model, parse_model
from streamer.model_io.network_conversion import extract_network, format_network_as_model, format_xmlbif, read_network
from support.model_samples import get_example_network_path


@cache
def import_model(name):
    return parse_model(format_network_as_model(read_network(get_example_network_path(name)), name))


def build_reference_network(name):
    """pyAgrum's network, built from the file without the code under test; its own reader rounds to float32."""
    text = gzip.decompress(get_example_network_path(name).read_bytes()).decode()
    network = pyagrum.BayesNet()
    for node, states in re.findall(r"variable (\S+) \{\s*type discrete \[ \d+ \] \{ (.*) \}", text):
        network.add(pyagrum.LabelizedVariable(node, "", states.split(", ")))
    for node, parents, body in re.findall(r"probability \( (\S+) (?:\| (.*?) )?\) \{(.*?)\}", text, re.S):
        parents = parents.split(", ") if parents else []
        for parent in parents:
            network.addArc(parent, node)
        for case, row in re.findall(r"(?:\((.*)\)|table) (.*);", body):
            numbers = np.array(row.split(", "), float)
            network.cpt(node)[dict(zip(parents, case.split(", "), strict=False))] = numbers / numbers.sum()
    return network


def assert_same_posteriors(model, network, evidence, stage=None):
    inference = pyagrum.LazyPropagation(network)
    inference.setEvidence({n: e if isinstance(e, str) else list(e["likelihood"].values()) for n, e in evidence.items()})
    results = model.infer(evidence, stage=stage)
    for node in network.names():
        assert list(results[node].states) == list(network.variable(node).labels())
        assert results[node].probability == pytest.approx(inference.posterior(node).toarray(), abs=1e-9, rel=0)


@pytest.mark.parametrize("name", ["asia", "alarm", "child", "insurance", "hepar2"])
def test_posteriors_match_pyagrum(name):
    model, network, rng = import_model(name), build_reference_network(name), np.random.default_rng(0)
    for hard_evidence, virtual in [(0, 0), (1, 0), (0, 2), (3, 2), (5, 3)]:
        case = {}  # drawn from the network, so that the evidence is possible
        for node in map(network.variable, network.topologicalOrder()):
            row = network.cpt(node.name())[{n: case[n] for n in network.cpt(node.name()).names[1:]}]
            case[node.name()] = str(rng.choice(node.labels(), p=row))
        nodes = rng.permutation(sorted(case)).tolist()
        evidence = {node: case[node] for node in nodes[:hard_evidence]}
        for node in nodes[hard_evidence : hard_evidence + virtual]:
            evidence[node] = {"likelihood": {state: rng.uniform(0.05, 1) for state in model.states[node]}}
        assert_same_posteriors(model, network, evidence)


def test_a_reading_observes_any_node():
    (message,) = Engine(import_model("asia")).step(
        [Reading("patient", 1.0, {"xray": "yes", "either": "yes", "smoke": "no"})]
    )
    expected = import_model("asia").infer({"xray": "yes", "either": "yes", "smoke": "no"})["lung"].probability
    assert list(message["beliefs"]["lung"]["probability"].values()) == pytest.approx(expected, abs=1e-4)
    assert expected[0] == pytest.approx(0.01 / (1 - 0.99 * 0.9896))


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "xdsl", "net"])
def test_every_format_that_pyagrum_writes(suffix, tmp_path):
    network = pyagrum.fastBN("b{u|v|w}->c{p|q}<-a{x|y};d{e|f|g|h}->c;a->d")
    pyagrum.saveBN(network, str(path := tmp_path / f"net.{suffix}"))
    read = read_network(path)
    for name, node in read.items():
        for case, row in zip(np.ndindex(*(len(read[p].states) for p in node.parents)), node.rows, strict=True):
            assert row == pytest.approx(network.cpt(name)[dict(zip(node.parents, case, strict=True))], abs=1e-6)
    assert set(read) == network.names()


GENIE = """<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="Net"><nodes>
  <cpt id="rain"><state id="light rain"/><state id="none"/>
    <probabilities>0.12345678901234567
      0.8765432109876543</probabilities></cpt>
  <cpt id="hose"><state id="on"/><state id="off"/><probabilities>0.5 0.5</probabilities></cpt>
  <deterministic id="wet"><state id="True"/><state id="False"/><parents>rain hose</parents>
    <resultingstates>True True False True</resultingstates></deterministic>
</nodes></smile>"""
HUGIN = """net { node_size = (80 40); }
discrete node rain { label = "the node of data = rain; 100%"; states = ("light rain" "none"); }
node hose { states = ("on" "off"); HR_State_0 = ""; }
node
  wet { states = ("True" "False"); }
potential (rain) { data = ( 0.12345678901234567 0.8765432109876543 ); experience = 10; }
potential (hose |) { data = ( 0.5 0.5 ); }
potential (wet | rain hose) {
  data = ((( 1 0 )  %  rain=light rain  hose=on
           ( 1 0 )) %  rain=light rain  hose=off
          (( 0 1 ) ( 1 0 )));
}"""
BIF = """network "a variable net" { property "x = {1}"; } // probability of rain
variable rain { type discrete [ 2 ] { light rain, none }; property position = (1, 2); }  \r
variable hose{type discrete[2]{on,off};}
variable wet { type discrete [ 2 ] { True, False } ; }
probability ( rain ) { table 0.12345678901234567, 0.8765432109876543; } probability(hose){table .5 5e-1;}
probability ( wet | rain,
   hose ) { (none, off) 1, 0; (none, on) 0, 1; /* wet anyway */ (light rain, on) 1, 0; (light rain, off) 1, 0; }"""


@pytest.mark.parametrize("text", [GENIE, HUGIN, BIF], ids=["xdsl", "net", "bif"])
def test_files_as_other_tools_and_people_lay_them_out(text, tmp_path):
    (path := tmp_path / "network").write_text(text)
    read = read_network(path)
    assert {name: node.states for name, node in read.items()} == {
        "rain": ["light rain", "none"],
        "hose": ["on", "off"],
        "wet": ["True", "False"],
    }
    assert read["rain"].rows.tolist() == [[0.12345678901234567, 0.8765432109876543]]
    assert (read["wet"].parents, read["wet"].rows[:, 0].tolist()) == (["rain", "hose"], [1, 1, 0, 1])
    assert parse_model(format_network_as_model(read, "garden")).spec.bayesian["rain"].prior[0] == 0.12345678901234567


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "not a BIF, XMLBIF, XDSL or NET"),
        (GENIE[:-30], "not readable as XDSL.*line 8"),
        (GENIE.replace("deterministic", "noisymax"), "'wet' is a noisymax node"),
        (GENIE.replace("rain hose", "rain house"), "unknown parent 'house'; did you mean 'hose'"),
        (GENIE.replace("False True<", "False<"), "'wet' has 6 probabilities; it needs 8"),
        (GENIE.replace("<smile", '<!DOCTYPE smile [<!ENTITY a "b">]><smile'), "entities"),
        (HUGIN.replace("node hose", "decision hose"), "'hose' is a decision node"),
        (HUGIN[: HUGIN.index("potential (wet")], "'wet' has no probabilities"),
        (BIF.replace("(none, off)", "default"), "'default' row"),
        (BIF.replace("(none, off)", "(none, of)"), "node 'wet'.*unknown state 'of'; did you mean 'off'"),
        (BIF.replace("(none, off)", "(none, on)"), "node 'wet'.*'none', 'on'.*twice"),
        (BIF.replace("(none, off) 1, 0;", ""), "node 'wet'.*no row .'none', 'off'"),
        (BIF.replace("(none, off) 1, 0;", "(none, off) 1;"), "node 'wet'.*has 1 probabilities; it needs 2"),
        (BIF.replace("hose )", "house )"), "unknown node 'house'; did you mean 'hose'"),
        (BIF.replace("5e-1", ".3 .2"), "'hose' has 3 probabilities; it needs 2"),
        (BIF + "probability (hose) { table .1 .9; }", "'hose' has two tables"),
        (BIF + "variable z { type continuous; }", "'z' is a continuous node"),
        (HUGIN.replace("data = ( 0.5 0.5 );", ""), "'hose' has no probabilities"),
        (HUGIN.replace("( 0 1 )", "( 0 )"), "'wet' has 7 probabilities; it needs 8"),
        (HUGIN.replace("(wet |", "(wat |"), "unknown node 'wat'; did you mean 'wet'"),
        (HUGIN.replace('states = ("on" "off");', ""), "'hose' has no `states`"),
        (HUGIN + "potential (hose) { data = (0.1 0.9); }", "'hose' has two tables"),
        (GENIE.replace("0.5 0.5", "0.5 half"), "node 'hose'.*'half'"),
    ],
    ids=range(23),
)
def test_what_cannot_be_read_is_named(text, message, tmp_path):
    (path := tmp_path / "network").write_text(text)
    with pytest.raises(InputError, match=message):
        read_network(path)


def test_a_bif_table_with_parents_lists_each_state_for_all_cases(tmp_path):
    (path := tmp_path / "network").write_text(BIF[: BIF.index("(none, off)")] + "table .1 .2 .3 .4 .9 .8 .7 .6; }")
    assert read_network(path)["wet"].rows.tolist() == [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]]


def test_an_export_comes_back_with_every_name_and_digit(tmp_path):
    (path := tmp_path / "child.xml").write_text(format_xmlbif(extract_network(import_model("child")), "child"))
    back = read_network(path)
    for name, node in read_network(get_example_network_path("child")).items():
        assert (back[name].states, back[name].parents) == (node.states, node.parents)
        assert back[name].rows == pytest.approx(node.rows / node.rows.sum(axis=1, keepdims=True), abs=1e-15)


@pytest.mark.parametrize("stage", ["S0", "S3"])
def test_pyagrum_agrees_on_an_exported_weighted_network(stage, cli, tmp_path):
    cli("export", "--model", "autonomy-paper", "--stage", stage, "--out", path := tmp_path / "autonomy.bifxml")
    assert_same_posteriors(
        load_model("autonomy-paper"), pyagrum.loadBN(str(path)), {"B1": "Bad", "autonomy": "IV"}, stage
    )


def test_import_does_not_replace_a_file_unasked(cli, tmp_path):
    (out := tmp_path / "asia.yaml").write_text("mine")
    assert "--force" in cli("import", get_example_network_path("asia"), "--out", out, ok=False).stderr
    assert out.read_text() == "mine"
    cli("import", get_example_network_path("asia"), "--out", out, "--force", "--output", "lung")
    assert list(load_model(out).outputs) == ["lung"]


@pytest.mark.parametrize(
    "text",
    [
        "variable a { type discrete [ 3 ] { (0, 5.5], [5.5, inf), groß }; }\n"
        "variable b { type discrete [ 2 ] { x, y }; }\nprobability ( a ) { table 0.2, 0.3, 0.5 ; }\n"
        "probability ( b | a ) { ( [5.5, inf) ) 0.2, 0.8; ( (0, 5.5] ) 0.1, 0.9; ( groß ) 0.3, 0.7; }",
        "net { } node a { states = ((0, 5.5] [5.5, inf) groß ); } node b { states = (x y ); }\n"
        "potential (a) { data = (0.2 0.3 0.5); } potential ( b | a ) { data = ((0.1 0.9) (0.2 0.8) (0.3 0.7)); }",
    ],
)
def test_states_that_are_bins_or_not_ascii(text, tmp_path):
    (path := tmp_path / "network").write_text(text, "utf-8")
    read = read_network(path)
    assert read["a"].states == ["(0, 5.5]", "[5.5, inf)", "groß"]
    assert read["b"].rows[:, 0].tolist() == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("file_name", "states", "child_rows"),
    [
        ("interval_states.bif", {"A": ["[0,5]", "(5,10]", "(10,20]"], "C": ["yes", "no"]}, [0.1, 0.2, 0.3]),
        ("interval.net", {"A": ["[0, 5)", "[5, 10)"], "B": ["false", "true"]}, [0.9, 0.2]),
        ("dotted_names.net", {"rain.today": ["no", "yes"], "B": ["no", "yes"]}, [0.9, 0.2]),
    ],
)
def test_intervals_and_dotted_names_are_imported(file_name, states, child_rows):
    model = parse_model(format_network_as_model(read_network(Path(__file__).parent / "samples" / file_name), "test"))
    assert {name: list(model.states[name]) for name in states} == states
    parent, child = states
    assert [model.infer({parent: state})[child].probability[0] for state in states[parent]] == pytest.approx(child_rows)


def test_a_bif_row_key_of_two_numbers_is_not_an_interval(tmp_path):
    (path := tmp_path / "network").write_text(
        "variable a { type discrete [2] {0, 1}; } variable b { type discrete [2] {0, 1}; }"
        "variable c { type discrete [2] {(0, 1), [1,Inf]}; } variable d { type discrete [2] {x, y}; }"
        "probability (a) { table .5 .5; } probability (b) { table .5 .5; }"
        "probability (c | a, b) { (0, 0) .1, .9; (0, 1) .2, .8; (1, 0) .3, .7; (1, 1) .4, .6; }"
        "probability (d | c) { ([1,Inf]) .6, .4; ((0, 1)) .7, .3; }"
    )
    network = read_network(path)
    assert (network["c"].states, network["c"].rows[:, 0].tolist()) == (["(0, 1)", "[1,Inf]"], [0.1, 0.2, 0.3, 0.4])
    assert network["d"].rows[:, 0].tolist() == [0.7, 0.6]


def test_a_numbered_net_node_is_named_by_its_values(tmp_path):
    text = 'node größe { states = ("" "many"); subtype = number; state_values = (1 2.5); }'
    text += " potential (größe) { data = (.4 .6); }"
    (path := tmp_path / "network").write_text(text, "utf-8")
    assert read_network(path)["größe"].states == ["1", "many"]
    path.write_text(text.replace("(1 2.5)", "(1)"), "utf-8")
    with pytest.raises(InputError, match="unnamed state"):
        read_network(path)
