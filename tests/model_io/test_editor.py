import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamer.errors import InputError
from streamer.model.model import load_model
from streamer.model_io.editor import edit_model
from streamer.shipped import CONFIGS

MODEL = """\
# The plant.
format: 1
name: 'plant'
outputs: [health]

inputs:
  pump: &switch {states: [True, False]}  # as the logger spells them
  valve: *switch

bayesian:
  pump: &even
    prior: [0.50, 0.50]  # a guess
  valve: *even
  # The verdict.
  health:
    states: [no, 1]
    weights:
      pump: 1  # first
      # second
      valve: 1  # last

# Stages come last.
stages:
  S0:
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "plant.yaml").write_text(MODEL)
    return tmp_path / "plant.yaml"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_edited_value_changes(path, newline):
    path.write_bytes(MODEL.replace("\n", newline).encode())
    with edit_model(path) as editor:
        editor.put(["bayesian", "health", "weights"], {"valve": 0.25})
    assert path.read_bytes().decode() == MODEL.replace("valve: 1  # last", "valve: 0.25 # last").replace("\n", newline)


def test_new_entries_go_above_the_next_sections_comment(path):
    with edit_model(path) as editor:
        editor.put(["bayesian", "null"], {"states": ["a: b", "~"], "prior": [0.5, 0.5]})
        editor.put(["stages", "S0", "indicators"], ["pump"])
    assert "prior: [0.5, 0.5]\n\n# Stages come last.\nstages:" in path.read_text()
    assert list(load_model(path).states["null"]) == ["a: b", "~"]


def test_comments_outlive_the_entries_beside_them(path):
    with edit_model(path) as editor:
        editor.remove(["bayesian", "health", "weights", "valve"])
        editor.put(["bayesian", "pump", "prior"], {"True": 0.9, "False": 0.1})
    assert set(re.findall("#.*", MODEL)) - set(re.findall("#.*", path.read_text())) == {"# last"}


@pytest.mark.parametrize(("edited", "other"), [("pump", "valve"), ("valve", "pump")])
def test_an_entry_shared_by_an_anchor_changes_alone(path, edited, other):
    with edit_model(path) as editor:
        editor.put(["bayesian", edited, "prior"], [0.9, 0.1])
    nodes = load_model(path).spec.bayesian
    assert (nodes[edited].prior, nodes[other].prior) == ([0.9, 0.1], [0.5, 0.5])


def test_a_merged_entry_changes_alone(path):
    path.write_text(
        MODEL.replace(
            "pump: &even\n    prior: [0.50, 0.50]", "pump: &even\n    prior: {True: 0.5, False: 0.5}"
        ).replace("valve: *even", "valve:\n    <<: *even")
    )
    with edit_model(path) as editor:
        editor.put(["bayesian", "valve", "prior"], {"True": 0.9, "False": 0.1})
    assert [load_model(path).spec.bayesian[name].prior["True"] for name in ("pump", "valve")] == [0.5, 0.9]


def test_an_invalid_result_leaves_the_file_alone(path):
    with pytest.raises(InputError, match=r"(?s)was not written.*sum"), edit_model(path) as editor:
        editor.put(["bayesian", "pump", "prior"], [0.9, 0.9])
    assert path.read_text() == MODEL
    assert list(path.parent.iterdir()) == [path]


def test_a_link_and_the_files_permissions_stay(path):
    path.chmod(0o640)
    (link := path.with_name("link.yaml")).symlink_to(path)
    with edit_model(link) as editor:
        editor.put(["description"], "edited")
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert load_model(path).spec.description == "edited"


def test_edits_side_by_side_all_arrive(path):
    def add(stage):
        with edit_model(path) as editor:
            editor.put(["stages", stage], {"indicators": ["pump"]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, "abcd"))
    assert set(load_model(path).stages) == {"S0", *"abcd"}


@pytest.mark.parametrize("name", ["uav", "autonomy-paper", "intent-paper"])
def test_shipped_models_keep_their_comments_and_meaning(name, tmp_path):
    text = (CONFIGS / "models" / f"{name}.yaml").read_text()
    (path := tmp_path / "copy.yaml").write_text(text)
    with edit_model(path):
        pass
    assert re.findall("#.*", path.read_text()) == re.findall("#.*", text)
    assert load_model(path).spec == load_model(name).spec
