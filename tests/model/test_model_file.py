import json
import pickle

import jsonschema
import numpy as np
import pytest
import yaml

from streamer import InputError, load_model
from streamer.model.loader.validation import build_json_schema
from streamer.model.model import list_shipped_models, parse_model
from tests.models import SITE, create_model, create_site_model

TEXT = SITE.replace("MEMORY", "0")


def find_line_number(fragment):
    return TEXT[: TEXT.index(fragment)].count("\n") + 1


ERROR_CASES = [
    ("[0.5, 0.3, 0.2]", "[0.35, 0.63, 0.29]", "node link: the prior sums to 1.27 (0.35, 0.63, 0.29); it must sum to 1"),
    ("parents: [range]", "parents: [rnage]", "node intent: unknown parent 'rnage'; did you mean 'range'?"),
    ("approach: 0.6, any: 0.4", "approach: 0.6, any: 0.3", "row 'loud': the mass sums to 0.9"),
    ("{quiet: {pass", "{quite: {pass", "parent warning: unknown state 'quite'; did you mean 'quiet'?"),
    ("[battery]}", "[batery]}", "stage landing: unknown indicator 'batery'"),
    ("ex: 600, en: 150", "ex: 600, en: -1", "input range: en: must be greater than 0; found '-1'"),
    ("ex: 600, en: 150", "ex: 600, en: '1,5'", "expected a number"),
    ("ex: 600, en: 150", "ex: 600, en: .nan", "input range: en:"),
    ("ex: 600, en: 150", "ex: 600,5, en: 150", "write decimals with a point"),
    ("link: 0.6, battery: 0.4", "link:0.6, battery: 0.4", "put a space after the colon"),
    ("expire: 100", "expiry: 100", "unknown key 'expiry'; did you mean 'expire'?"),
    ("cuts: [80, 50]", "cuts: [80]", "between each two of them a cut"),
    ("link: 0.6, battery: 0.4", "link: 0.6, level: 0.4", "its own ancestor"),
    ("link: 0.6, battery: 0.4", "link: 0.6, intent: 0.4", "of the other network"),
    ("link: 0.6, battery: 0.4", "link: 0.6, link: 0.4", "'link' is already given"),
    ("  level: {}", "  levle: {}", "unknown output 'levle'"),
    ("format: 1", "format: 2", "upgrade streamer"),
    ("name: site", "name: !!python/object/apply:os.getcwd []", "plain data"),
    ("[pass, approach]", "[pass, approach, pass]", "listed twice"),
]


@pytest.mark.parametrize(("old", "new", "message"), ERROR_CASES)
def test_a_fault_is_named_with_its_line(old, new, message):
    with pytest.raises(InputError) as exception_info:
        create_site_model(**{old: new})
    assert any(
        line.startswith(f"site.yaml:{find_line_number(old)}: ") and message in line
        for line in str(exception_info.value).splitlines()
    ), exception_info.value


def test_faults_of_shape_and_of_meaning_are_listed_together(cli, tmp_path):
    text = TEXT
    for old, new, _ in (ERROR_CASES[k] for k in (0, 2, 4, 5, 10)):
        text = text.replace(old, new)
    (tmp_path / "site.yaml").write_text(text)
    process = cli("check", "--model", "site.yaml", "--json", cwd=tmp_path, ok=False)
    assert len(process.stderr.splitlines()) == len(json.loads(process.stdout)["faults"]) == 5


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [x, x, x, x, x, x, x, x, x]\n"
        + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefghijk", "bcdefghijkl", strict=True)),
        "a: " + "[" * 100_000,
        "a: &a [*a]",
        "",
        "- a list",
        "a: b: c",
        b"name: \xff\xfe\xfd",
    ],
    ids=["aliases", "nesting", "recursion", "empty", "list", "syntax", "bytes"],
)
def test_what_is_no_model_is_refused(text):
    with pytest.raises(InputError, match=r"^model:"):
        parse_model(text)


def test_many_stages_cannot_multiply_a_large_table_past_the_limit():
    roots = {f"r{k}": {"states": ["a", "b", "c"], "prior": [0.2, 0.3, 0.5]} for k in range(13)}
    top = {"states": ["a", "b", "c"], "weights": dict.fromkeys(roots, 1)}
    with pytest.raises(InputError, match="node top: the model's tables pass"):
        create_model(outputs=["top"], bayesian=roots | {"top": top}, stages={f"S{k}": {} for k in range(60)})


def test_a_model_survives_pickling():
    model = pickle.loads(pickle.dumps(create_site_model()))
    assert (model.fingerprint, model.infer({"range": 0})["intent"].state) == (
        create_site_model().fingerprint,
        "approach",
    )


def test_mangled_files_never_crash():
    rng, tokens = np.random.default_rng(0), TEXT.replace("\n", " \n").split(" ")
    invalid_tokens = [
        "",
        "-1",
        "0",
        "[]",
        "{}",
        "null",
        "x",
        "1e999",
        "any",
        "[a, a]",
        "range",
        "intent,",
        "sum}",
        "[[1]],",
    ]
    rejected = 0
    for _ in range(600):
        changed = list(tokens)
        index = rng.choice(np.flatnonzero([bool(token.strip()) for token in tokens]))
        new = rng.choice(invalid_tokens) if rng.random() < 0.6 else rng.choice(tokens)
        changed[index] = new + tokens[index][len(tokens[index].rstrip(",]}")) :]
        try:
            assert isinstance(parse_model(" ".join(changed)).warnings, list)
        except InputError:
            rejected += 1
    assert 300 < rejected < 600


def test_names_keep_their_spelling():
    model = parse_model("format: 1\nname: n\noutputs: [on]\ninputs:\n  on: {states: [yes, no, 01, True, 1.50]}")
    assert model.states["on"] == ("yes", "no", "01", "True", "1.50")
    assert model.infer({"on": ["no", False, "01", "TRUE"]})["on"].state == ["no", "no", "01", "True"]


def test_the_fingerprint_follows_content_not_layout():
    assert (
        parse_model(("# note\r\n" + TEXT.replace("\n", "\r\n")).encode("utf-16")).fingerprint
        == create_site_model().fingerprint
    )
    assert create_site_model(**{"en: 150": "en: 151"}).fingerprint != create_site_model().fingerprint


def test_warnings():
    assert "input R: no cloud covers 103.4 to 146.6 or 153.4 to 196.6" in load_model("intent-paper").warnings[0]
    clouds = "{clouds: {good: {ex: 95, en: 3}, fair: {ex: 85, en: 3}, poor: {ex: 75, en: 3}}}"
    (warning,) = create_site_model(**{"{states: [good, fair, poor], grades: {cuts: [80, 50], en: 5}}": clouds}).warnings
    assert "a better reading can lower the level" in warning
    assert load_model("uav").warnings == load_model("autonomy-paper").warnings == []


@pytest.mark.parametrize("name", list_shipped_models())
def test_a_shipped_model_meets_the_json_schema(name):
    document = yaml.load(list_shipped_models()[name].read_bytes(), yaml.CSafeLoader)
    assert not list(jsonschema.Draft202012Validator(build_json_schema()).iter_errors(json.loads(json.dumps(document))))
