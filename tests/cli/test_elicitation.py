import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from streamer.cli.main import app
from streamer.errors import InputError
from streamer.model.model import load_model

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = (DOCS / "building-models.md").read_text().split("### From spreadsheets")[1].split("\n### ")[0]
*STEPS, CHECK, INFER = re.findall(r"^streamer (.*)$", EXAMPLE, re.M)


def run_command(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def run_json_command(line, **tables):
    for name, text in tables.items():
        Path(f"{name}.csv").write_text(text)
    return json.loads(run_command(f"{line} --json").stdout)


@pytest.fixture(scope="module")
def built_directory(tmp_path_factory):
    """Return the directory that results from running the commands of the example in the docs."""
    directory = shutil.copytree(DOCS / "example", tmp_path_factory.mktemp("docs") / "example")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for line in STEPS:
            assert run_command(line).exit_code == 0
    return directory


@pytest.fixture(autouse=True)
def working_directory(built_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(built_directory, tmp_path / "example"))


def test_the_worked_example_gives_what_the_docs_say():
    model = load_model("site.yaml")
    parents = {name: [table.parents for table in node.tables] for name, node in model.spec.evidence.items()}
    assert parents == {"manoeuvre": [["range", "speed"]], "intent": [["warning", "manoeuvre"]]}
    assert "wind" not in model.fields
    assert model.spec.stages["return"].indicators == ["navigation", "recovery"]
    assert run_command(CHECK).exit_code == 0
    assert run_json_command(INFER)["intent"]["state"] == "intrude"


def test_the_steps_can_be_run_again():
    before = Path("site.yaml").read_text()
    for line in STEPS:
        run_command(line)
    assert Path("site.yaml").read_text() == before


def test_structure_never_drops_a_table_with_rows():
    with pytest.raises(InputError, match="has rows over 'speed'"):
        run_command("structure sightings.csv --layer range,wind --layer manoeuvre --into site.yaml")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("", "W,Expert,EO\nS,a,H\nS,b,H\ns,c,L\nS,d,h\nS,e,L\n"),
        ("", "no,W,EO\n1,S,H\n2,S,H\n3,S,L\n4,S,H\n5,S,L\n6,S,n/a\n"),
        ("--parents w", "W;a;b;c;d;e;f\nS;H;H;L;h;L;\n"),
        ("", "W,EO,Remarks\nS,H,sure\nS.,H,\n\uff33,L,\nS,H.,\nS,L,sure\n"),
        ("--parents W --states H,L", "W,H,L,source\nS,3,2,meeting\n"),
        ("", "W,EO,Votes\nS,H,3\nS,L,2\nS,M,0\n"),
        ("", "W,Rater no.,EO\nS,1,H\nS,2,H\nS,3,L\nS,4,H\nS,5,L\nS,1,\n"),
        ("--parents W --states H,L", "W,H,L\nS,3,2\n"),
        ("--parents W --states H,L", "W,H,L,Total\nS,3,2,5\n"),
    ],
)
def test_every_layout_of_votes(options, text):
    (row,) = run_json_command(f"votes t.csv --node EO {options}", t=text)["rows"]
    assert row["case"] == {"W": "S"}
    assert row["masses"] == pytest.approx({"H": 0.3491, "L": 0.2327, "H|L": 0.4182}, abs=5e-5)


def test_experts_weights_reach_the_model():
    by_option = run_json_command(
        "votes t.csv --node EO --parents W --weight a=3 --weight C=0", t="W,a,b,c\nS,H,L,L\nT,H,H,H\n"
    )
    by_column = run_json_command(
        "votes t.csv --node EO --into new.yaml", t="W,EO,weight\nS,H,30\nS,L,10\nT,H,1\nT,H,1\n"
    )
    assert by_option == by_column
    assert by_option["rows"][0]["votes"] == {"H": 1.5, "L": 0.5}
    assert load_model("new.yaml").infer({"W": "S"})["EO"].belief == pytest.approx([0.141541, 0.047180], abs=1e-6)


def test_votes_replace_a_written_row_and_leave_the_others():
    shutil.copy(DOCS.parent / "configs" / "models" / "intent-paper.yaml", "paper.yaml")
    run_json_command("votes t.csv --node po --into paper.yaml", t="v,a,r,P\nH,H,L,5\n")
    before, after = load_model("intent-paper"), load_model("paper.yaml")
    assert after.infer({"R": "L", "A": "H", "V": "H"})["PO"].state == "P"
    other = {"R": "M", "A": "M", "V": "H"}
    assert after.infer(other)["PO"].belief == pytest.approx(before.infer(other)["PO"].belief)


def test_priors_leave_out_the_experts_numbers_and_follow_merged_cells():
    result = run_json_command("priors t.csv", t="indicator,Expert no,day\nB1,1,95\n,2,85\nB2,1,70\n,2,80\n")
    assert {name: list(root["prior"].values()) for name, root in result.items()} == {
        "B1": [0.5, 0.5, 0],
        "B2": [0, 0.5, 0.5],
    }


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,1,3,6\nb,1/3,1,2\nc,1/6,1/2,1\n",
        "Judgements\n\n;a;b;c\nC;0,17;0,5;1\nA;1;3;6\nB;0,33;1;2\nTotal;1,5;4,5;9\n",
        "x,a,b,c\na,1,3,6\nb,,1,2\nc,,,1\n",
        "x,a,b,c\na,1,,\nb,1/3,1,\nc,1/6,1/2,1\n",
        "c,note,b,,a\n6,sure,3,a,1\n2,,1,b,1/3\n1,,1/2,c,1/6\n",
        "a,b,c\n1,3,6\n1/3,1,2\n1/6,1/2,1\n",
    ],
)
def test_every_layout_of_judgements(text):
    result = run_json_command("weights --judgements t.csv", t=text)
    assert result["weights"] == pytest.approx({"a": 6 / 9, "b": 2 / 9, "c": 1 / 9})


def test_contradictory_judgements_are_pointed_out():
    Path("t.csv").write_text(",a,b,c\na,1,9,1/9\nb,,1,9\nc,,,1\n")
    assert "consistency ratio 6.84" in run_command("weights --judgements t.csv").stderr


def test_weights_go_to_their_nodes_or_to_one_stage():
    text = "indicator,subjective\nNavigation,60\nrecovery,20\nplanning,10\ndetection,10\n"
    run_json_command("weights --given t.csv --into site.yaml", t=text)
    run_json_command(
        "weights --given t.csv --stage Search --into site.yaml", t="indicator,objective\nplanning,1\ndetection,3\n"
    )
    spec = load_model("site.yaml").spec
    assert spec.bayesian["autonomy"].weights["navigation"] == 0.6
    assert spec.stages["search"].weights == {"planning": 0.05, "detection": 0.15}


def test_new_weights_within_a_capability_leave_its_own_weight_alone():
    shutil.copy(DOCS.parent / "configs" / "models" / "autonomy-paper.yaml", "paper.yaml")
    run_json_command(
        "weights --judgements t.csv --into paper.yaml", t=",B1,B2,B3,B4\nB1,1,1,1,1\nB2,,1,1,1\nB3,,,1,1\nB4,,,,1\n"
    )
    before, after = (load_model(name).stage_networks[0].normalized_weights for name in ("autonomy-paper", "paper.yaml"))
    assert list(after["A1"].values()) == [0.25] * 4
    assert after["autonomy"] == pytest.approx(before["autonomy"])


def test_cuts_follow_the_order_of_the_models_states():
    result = run_json_command("priors t.csv --node planning --cuts 50,70 --into site.yaml", t="day\n75\n72\n")
    assert result["planning"]["prior"] == {"Good": 1, "General": 0, "Bad": 0}


def test_an_identifier_is_no_reduct():
    result = run_json_command(
        "reduce t.csv --decision D", t="id,a,b,d\n7,x,1,yes\n8,X,2,Yes\n9,y,1.0,no\n3,y,2,no\n4,x,1,\n"
    )
    assert result == {"reduct": ["a"], "core": ["a"], "rows": 4, "inconsistent": 0}


def test_scores_taken_as_categories_are_pointed_out():
    assert "--cuts" in run_command("reduce missions.csv --decision outcome").stderr
    assert "--cuts" not in run_command("reduce missions.csv --decision outcome --cuts 90,80").stderr


def test_a_root_that_the_table_lacks_stays_in_its_stage():
    run_json_command(
        "reduce t.csv --decision d --stage new --into site.yaml", t="planning,recovery,d\n95,95,a\n91,70,b\n"
    )
    assert load_model("site.yaml").spec.stages["new"].indicators == ["navigation", "detection", "recovery"]


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("weights --judgements t.csv", ",a,b\na,1,3\nb,3,1\n", "row 2, column 'b': 3 is not 1/3"),
        ("weights --judgements t.csv", ",a,b\na,1,0\nb,,1\n", "row 2, column 'b': 0 is no ratio"),
        ("weights --judgements t.csv", ",a,b\na,1,\nb,,1\n", "no judgement"),
        ("weights --judgements t.csv", ",a,b\na,1,2\nx,,1\n", "row 3.*unknown indicator 'x'"),
        ("weights --scores t.csv", "a,b\n1,2\n3,4O\n5,6\n", "row 3, column 'b'"),
        ("weights --scores t.csv", "a,b\n1,2\n3,-4\n", "row 3, column 'b'.*improved"),
        ("weights --scores t.csv --into site.yaml", "planing,b\n1,2\n3,4\n", "did you mean 'planning'"),
        ("priors t.csv --into site.yaml", "a,b\n1,2\n3,4\n", "--node"),
        ("priors t.csv", "a,b\n9,8\n7,10\n", "--cuts on the scores' own scale"),
        ("weights --judgements t.csv", "1,3,5\n1/3,1,2\n1/5,1/2,1\n", "add a row of the indicators' names"),
        ("priors t.csv --cuts 90,80,70", "a,b\n1,2\n3,4\n", "4 grades"),
        ("votes t.csv --node n", "p,expert,n\nx,a,1\nx,a,2\n", "row 3: 'a' voted on this case in row 2"),
        ("votes t.csv --node n", "p,n\nx,a|b\n", "row 2: .* is a set"),
        ("votes t.csv --node n --parents p", "p,a,b\nx,1,2\n", "--states"),
        ("votes t.csv --node manoeuvre --into site.yaml", "speed,A\nlow,dsah\n", "row 2, column 'A'.*'dash'"),
        ("votes t.csv --node n --states 15,30", "p,n\nx,1.5\n", "unknown state '1.5'"),
        ("votes t.csv --node n --parents p --states a,b", "p,a,b\nx,1,4\ny,O,5\n", "row 3, column 'a'"),
        ("votes t.csv --node n --parents n", "p,n\nx,a\n", "its own parent"),
        ("priors t.csv", "expert,day,night\nA,95,9O\nB,96,80\n", "row 2, column 'night'"),
        ("priors t.csv", "skill,expert,day\nB1,A,95\nB1,B,96\nB2,A,70\nB2,B,60\n", "'skill' groups the rows"),
        ("weights --scores missions.csv --stage serch --into site.yaml", "", "did you mean 'search'"),
        ("weights --scores missions.csv --shift 5", "", "--entropy improved"),
        ("weights --scores missions.csv --judgements judgements.csv --ignore planning", "", "subjective weight"),
        ("reduce t.csv --decision d --stage x --into site.yaml", "planning,d\n95,a\n70,a\n", "none would count"),
        ("reduce missions.csv --decision outcome --by outcome", "", "both decision and stage"),
        ("structure sightings.csv --layer range,speed", "", "two layers"),
        ("reduce t.csv --decision levle", "a,level\n1,2\n", "did you mean 'level'"),
        ("structure sightings.csv --into site.yaml --rows 50", "", "--layer"),
    ],
)
def test_faults_name_their_place_and_change_nothing(line, text, message):
    before = Path("site.yaml").read_text()
    with pytest.raises(InputError, match=message):
        run_json_command(line, t=text)
    assert Path("site.yaml").read_text() == before


def test_a_catch_all_row_stays_below_the_rows_above_it():
    run_json_command(
        "votes t.csv --node n --parents p --states a,b --into new.yaml", t="p,a,b\nx,0,3\ny,0,3\nany,3,0\nz,0,0\n"
    )
    assert [load_model("new.yaml").infer({"p": state})["n"].state for state in "xyz"] == ["b", "b", "a"]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("U", "1 2 3 4"),
        ("Thing", "x1 x2 x3 x4"),
        ("Fahrzeug-Nr.", "7 9 12 15"),
        ("uavId", "k c e b"),
        ("Patient", "101 102 103 104 105 106"),
    ],
)
def test_identifiers_as_textbooks_and_people_write_them(header, names):
    rows = (
        f"{name},{index % 2},{index // 2 % 2},{(index + index // 2) % 2}\n" for index, name in enumerate(names.split())
    )
    assert run_json_command("reduce t.csv --decision d", t=f"{header},a,b,d\n{''.join(rows)}")["reduct"] == ["a", "b"]


def test_an_attribute_that_decides_anything_is_pointed_out():
    Path("t.csv").write_text("a,plate,d\n0,XY,0\n0,AB,1\n1,CD,1\n")
    assert "plate differs in every row" in run_command("reduce t.csv --decision d").stderr


@pytest.mark.parametrize(
    "text",
    [
        "Experte;T1;T2\n1;91,5;85\n2;88;92\n3;79;90\nMittelwert;86,2;89\n",
        "Expert,T1,T2,Average\na,91.5,85,88.25\nb,88,92,90\nc,79,90,84.5\n",
        "Task,A,B,C\nT1,91.5,88,79\nT2,85,92,90\n",
        "expert,task,score\nA,T1,91.5\nA,T2,85\nB,T1,88\nB,T2,92\nC,T1,79\nC,T2,90\nD,T2,\n",
    ],
)
def test_every_layout_of_scores(text):
    clean = run_json_command("priors t.csv", t="T1,T2\n91.5,85\n88,92\n79,90\n")["prior"]
    result = run_json_command("priors t.csv", t=text)["prior"]
    assert result["memberships"] == {"T1": [1 / 3] * 3, "T2": [2 / 3, 1 / 3, 0]}
    assert result["prior"] == pytest.approx(clean["prior"])


@pytest.mark.parametrize(
    ("flights", "is_task"),
    [
        ("70 75 72 70", True),
        ("88 71 93 90", True),
        ("1 2 3 4", False),
        ("81 82 85 86", False),
        ("507 230 411 9", False),
    ],
)
def test_a_flight_is_a_task_or_the_number_of_a_row(flights, is_task):
    rows = (f"{85 + index},{flight},{95 - 4 * index}\n" for index, flight in enumerate(flights.split()))
    result = run_json_command("priors t.csv", t=f"take-off,flight,landing\n{''.join(rows)}")["prior"]
    assert list(result["task_weights"]) == ["take-off", *["flight"] * is_task, "landing"]
    assert ("left out: flight" in run_command("weights --scores t.csv").stderr) != is_task


def test_priors_say_which_scores_each_grade_has():
    def parse_grades(options):
        return re.findall(r"(\w+) \((.*?)\)", run_command(f"priors scores.csv --node planning {options}").stdout)

    assert parse_grades("") == [("Good", "from 90"), ("General", "from 80"), ("Bad", "under 80")]
    assert parse_grades("--cuts 80 --states fail,pass") == [("fail", "under 80"), ("pass", "from 80")]


def test_a_column_with_a_comma_in_its_name_can_be_named():
    text = 'a,"speed, km/h",d\n0,5,x\n1,6,y\n0,5,x\n1,6,y\n'
    assert run_json_command("reduce t.csv --decision d --ignore a", t=text)["reduct"] == ["speed, km/h"]
    assert run_json_command("reduce t.csv --decision d --ignore 'speed, km/h'")["reduct"] == ["a"]


def test_a_parent_of_many_states_is_no_identifier():
    result = run_json_command("votes t.csv --node n", t="mode,n\n" + "".join(f"{mode},a\n" for mode in "uvwxyz"))
    assert [row["case"] for row in result["rows"]] == [{"mode": mode} for mode in "uvwxyz"]
