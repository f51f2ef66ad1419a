"""The command line, as its users run it."""

import csv
import gzip
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from frames import houses

import nearkin as nk
from nearkin.files import decoding

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
FORMULAS = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "\t=1+1"]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def models(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("models")
    shutil.copy(PENGUINS, folder)
    frame, prices = houses(300)
    frame.assign(id=[f"{n:04}" for n in range(300)], price=prices).to_csv(folder / "houses.csv", index=False)
    for name, target in ("penguins", "species"), ("houses", "price"):
        command("fit", folder / f"{name}.csv", "-t", target, "-o", folder / f"{name}.nk")
    return folder


@pytest.fixture(autouse=True)
def _among_the_files(models, tmp_path, monkeypatch):
    shutil.copytree(models, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_fit_gives_the_library_s_model(command):
    done = command("fit penguins.csv --target Species --json -o m.nk")
    frame = pl.read_csv(PENGUINS, null_values="NA")
    expected = nk.AutoClassifier().fit(frame.drop("species"), frame["species"])
    assert "this is classification" in done.err
    assert json.loads(done.out)["score"] == expected.report_.score > 0.95
    np.testing.assert_array_equal(nk.load("m.nk").predict_proba(frame), expected.predict_proba(frame))


def test_the_task_is_told_and_can_be_overridden(command):
    assert "this is regression" in command("fit penguins.csv -t body_mass_g").err
    assert "--task regression" in command("fit penguins.csv -t year").err
    assert json.loads(command("fit penguins.csv -t year --task regression --json").out)["scoring"] == "r2"


def test_predict_keeps_rows_as_written_and_agrees_with_the_library(command, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 2000)
    rows = rows_of(command("predict houses.nk houses.csv --interval --explain 2 -j 1").out)
    given = rows_of(Path("houses.csv").read_text())
    assert [{name: row[name] for name in given[0]} for row in rows] == given
    model, frame = nk.load("houses.nk"), nk.read_table("houses.csv")
    found = np.array([[row[name] for name in ("prediction", "low", "high")] for row in rows], float)
    np.testing.assert_array_equal(
        found, np.column_stack([model.predict(frame), model.predict_interval(frame)])
    )
    assert [int(row["neighbor_1_id"]) for row in rows] == model.explain(frame, 1)["neighbor_id"].to_list()


def test_stdin_json_and_probabilities(command):
    done = command("predict penguins.nk - --proba --json --keep island", stdin=PENGUINS.read_bytes())
    first = json.loads(done.out.splitlines()[0])
    assert list(first) == ["island", "prediction", "proba_Adelie", "proba_Chinstrap", "proba_Gentoo", "flag"]
    assert (first["prediction"], first["proba_Adelie"] > 0.9) == ("Adelie", True)


def test_a_file_saved_another_way_gets_the_same_predictions(command):
    expected = [row["prediction"] for row in rows_of(command("predict penguins.nk penguins.csv").out)]
    header, body = PENGUINS.read_text().split("\n", 1)
    european = (header.replace("_", " ").title() + "\n" + body.upper()).replace(",", ";").replace(".", ",")
    for text in european, body, "".join(line.partition(",")[2] for line in io.StringIO(body)):
        rows = rows_of(command("predict penguins.nk -", stdin=text.encode("utf-16")).out)
        assert [row["prediction"] for row in rows] == expected


def test_one_row_is_read_with_the_habits_of_the_training_file(command):
    lines = [f"{day:02}/03/2020;1,{day:02};{'late' if day > 12 else 'early'}" for day in range(1, 29)]
    Path("t.csv").write_text("\n".join(["day;size;when", *lines]))
    command("fit t.csv -t when -o m.nk")
    (row,) = rows_of(command("predict m.nk -", stdin=b"day;size\n02/03/2020;1,020\n").out)
    assert (row["prediction"], row["flag"]) == ("early", "")


def test_a_habit_is_not_forced_on_a_file_with_another_separator(command):
    Path("t.csv").write_text(
        "area;y\n" + "".join(f"{n * 70},5;{'big' if n > 9 else 'small'}\n" for n in range(30))
    )
    command("fit t.csv -t y -o m.nk")
    assert rows_of(command("predict m.nk -", stdin=b"id,area\nA,1.254\n").out)[0]["prediction"] == "small"


@pytest.mark.parametrize(
    "files", [("shares.csv", "signs.csv"), ("signs.csv", "shares.csv"), ("points.csv", "signs.csv")]
)
def test_percentages_are_on_one_scale_with_or_without_their_sign(command, files):
    for name, spell in {"shares": lambda n: n / 100, "signs": "{}%".format, "points": str}.items():
        Path(f"{name}.csv").write_text(
            "x,y\n" + "".join(f"{spell(n)},{spell(n // 2)}\n" for n in range(1, 150))
        )
    command("fit", files[0], "-t y --role x=number -o m.nk")
    assert json.loads(command("evaluate m.nk --json", files[1]).out)["score"] > 0.999


def test_booleans_and_dates_carry_across_formats(command):
    Path("t.csv").write_text(
        "day,on,ok\n" + "".join(f"2023-01-{n:02},{n % 2 > 0},{n > 14}\n" for n in range(1, 29))
    )
    command("fit t.csv -t ok -o m.nk")
    for text in b'{"day": 1674950400000, "on": true, "ok": true}', b"day,on,ok\n20230102,no,0":
        assert json.loads(command("evaluate m.nk - --json", stdin=text).out)["score"] == 1
    first = json.loads(command("predict m.nk t.csv --json").out.splitlines()[0])
    assert (first["day"], first["on"]) == ("2023-01-01", True)
    for where, count in ("day=2023-01-06", 1), ("on=true", 14), ("ok=FALSE", 14):
        assert json.loads(command("remove m.nk -o less.nk --json --where", where).out)["removed"] == count


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.xlsx", "o.parquet", "o.jsonl"])
def test_every_output_format_holds_the_same_rows(command, name):
    assert command("predict houses.nk houses.csv --keep id -o", name).out == ""
    frame = nk.read_table(name)
    assert frame["id"].to_list() == [f"{n:04}" for n in range(300)]
    np.testing.assert_allclose(frame["prediction"], nk.load("houses.nk").predict(nk.read_table("houses.csv")))


def test_users_text_never_becomes_a_formula(command):
    frame = pl.DataFrame({"=name": FORMULAS * 4, "x": range(-10, 10), "y": ["=a"] * 10 + ["@b"] * 10})
    frame.write_csv("t.csv")
    command("fit t.csv -t y -o m.nk")
    command("predict m.nk t.csv --explain 1 -o o.xlsx")
    sheet = openpyxl.load_workbook("o.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert [cell.value for cell in sheet["A"][:6]] == ["=name", *FORMULAS]
    command("predict m.nk t.csv --explain 1 -o o.csv.gz")
    text = gzip.decompress(Path("o.csv.gz").read_bytes()).decode()
    cells = [cell for row in csv.reader(text.splitlines()) for cell in row]
    risky = {cell for cell in cells if cell.strip().startswith(tuple("=+-@"))}
    assert risky == {str(number) for number in range(-10, 0)}


@pytest.mark.parametrize(
    "line",
    [
        "predict penguins.nk penguins.csv -o ./penguins.csv",
        "predict penguins.nk penguins.csv -o link.csv",
        "predict penguins.nk penguins.csv -o twin.csv",
        "predict penguins.nk penguins.csv -o penguins.nk",
        "fit penguins.csv -t species -o penguins.csv",
        "fit penguins.csv -t species -o houses.csv",
        "report penguins.nk -o penguins.nk",
        "search penguins.csv -o penguins.csv",
    ],
)
def test_no_output_replaces_an_input(command, line):
    os.symlink("penguins.csv", "link.csv")
    os.link("penguins.csv", "twin.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command(line, status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_late_mistake_leaves_the_old_output(command, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 2000)
    Path("bad.csv").write_text(PENGUINS.read_text() + "Adelie,Dream,long,18,190,3500,male,2008\n")
    Path("o.csv").write_text("precious")
    before = set(Path().iterdir())
    done = command("predict penguins.nk bad.csv -o o.csv", status=1)
    assert "line 346: column 'bill_length_mm' holds numbers, but here it has 'long'" in done.err
    assert (Path("o.csv").read_text(), set(Path().iterdir())) == ("precious", before)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("fit penguins.csv -t spices", 1, "Did you mean 'species'?"),
        ("fit penguins.csv", 1, "--target COLUMN"),
        ("fit absent.csv -t y", 1, "absent.csv: No such file"),
        ("fit penguins.csv -t species --metric cosy", 1, "'manhattan'"),
        ("fit penguins.csv -t species --task regression", 1, "has 'Adelie'"),
        ("fit penguins.csv -t species -o absent/m.nk", 1, "there is no folder"),
        ("predict penguins.csv penguins.nk", 1, "not a nearkin model"),
        ("predict penguins.nk houses.csv", 1, "has no column 'island', which the model needs"),
        ("predict houses.nk houses.csv --proba", 1, "Ask for an interval"),
        ("predict penguins.nk penguins.csv -o o.pdf", 1, "End its name in"),
        ("remove penguins.nk 999", 1, "no row with the id 999"),
        ("remove penguins.nk first", 2, "not a whole number"),
        ("predict penguins.nk", 2, "FILE"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(command, line, status, message):
    done = command(line, status=status)
    assert (done.out, message in done.err) == ("", True)


def test_evaluate_scores_as_the_library_does(command):
    frame = nk.read_table("houses.csv")
    scored = json.loads(command("evaluate houses.nk houses.csv --json").out)
    assert scored["score"] == pytest.approx(nk.load("houses.nk").score(frame, frame["price"]))
    assert "equal a training row" in command("evaluate penguins.nk penguins.csv").out


def test_tune_saves_its_best(command):
    tuned = json.loads(command("tune penguins.csv -t sex -k 1-3,9 --weights uniform --json -o m.nk").out)
    assert {own["n_neighbors"] for own in tuned["scores"]} == {1, 2, 3, 9}
    assert tuned["best"]["score"] == max(own["score"] for own in tuned["scores"])
    assert nk.load("m.nk").n_neighbors_ == tuned["best"]["n_neighbors"]
    assert "Best: --metric" in command("tune penguins.csv -t sex --metric manhattan").out


def test_search_vectors_tables_and_models(command, rng):
    np.save("x.npy", X := rng.normal(size=(50, 4)))
    np.save("q.npy", Q := rng.normal(size=(3, 4)))
    nk.Index(X).save("x.nk")
    expected = np.linalg.norm(Q[:, None] - X, axis=2).argsort(axis=1)[:, :2].ravel().tolist()
    for data in "x.npy", "x.nk":
        assert [
            int(row["neighbor_id"]) for row in rows_of(command("search", data, "q.npy -k 2").out)
        ] == expected
    rows = rows_of(command("search penguins.csv -k 1").out)
    assert [row["query"] != row["neighbor_id"] for row in rows] == [True] * 344
    first = rows_of(command("search penguins.nk penguins.csv -k 3").out)[0]
    assert (first["neighbor_id"], first["distance"], first["target"]) == ("0", "0.0", "Adelie")


def test_add_remove_and_info(command):
    Path("more.csv").write_text(
        PENGUINS.read_text().split("\n")[0] + "\nEmperor,Ross,80,25,300,30000,male,2009"
    )
    assert json.loads(command("add penguins.nk more.csv --json").out)["first_id"] == 344
    command("remove penguins.nk 0-2 --where island=Dream -o less.nk")
    held = [json.loads(command("info --json", name).out)["rows_held"] for name in ("penguins.nk", "less.nk")]
    assert held == [345, 345 - 3 - 124]
    assert nk.load("less.nk").neighbors(nk.read_table("more.csv"), 1)["target"].to_list() == ["Emperor"]
    assert "Target: species" in command("info less.nk").out


def test_ids_are_positions_in_the_file_though_blank_targets_are_left_out(command):
    assert (
        "left out 11 rows with a blank 'sex': lines 5, 10" in command("fit penguins.csv -t sex -o m.nk").err
    )
    assert nk.load("m.nk").ids_[:5].tolist() == [0, 1, 2, 4, 5]


def test_outliers_are_listed_scored_or_dropped(command):
    lines = Path("houses.csv").read_text().splitlines()
    lines[8] = ",".join(["0007", "9000", *lines[8].split(",")[2:]])
    Path("t.csv").write_text("\n".join(lines))
    found = rows_of(command("outliers t.csv --save o.nk").out)
    assert (found[0]["id"], found[0]["row"], found[0]["reason"]) == ("0007", "7", "area is 9000")
    scores = [float(row["score"]) for row in rows_of(command("outliers t.csv --all").out)]
    assert scores == nk.OutlierDetector().fit(nk.read_table("t.csv")).scores_.tolist()
    dropped = {int(row["row"]) + 1 for row in found}
    assert command("outliers t.csv --drop").out.splitlines() == [
        own for n, own in enumerate(lines) if n not in dropped
    ]
    new = "\n".join([lines[0], lines[1], lines[8].replace("9000", "99000")]).encode()
    assert [row["outlier"] for row in rows_of(command("outliers - --model o.nk --all", stdin=new).out)] == [
        "false",
        "true",
    ]
    assert json.loads(command("fit t.csv -t price --drop-outliers --json").out)["outliers"][0] == 7
    assert "Use `nearkin outliers --model`" in command("predict o.nk t.csv", status=1).err


def test_outliers_by_their_label(command):
    Path("t.csv").write_text(PENGUINS.read_text().replace("Adelie", "Gentoo", 1))
    first = rows_of(command("outliers t.csv -t species").out)[0]
    assert (first["row"], first["species"], first["suggested"]) == ("0", "Gentoo", "Adelie")


def test_impute_changes_only_the_blanks(command):
    done, given = command("impute penguins.csv --save i.nk"), rows_of(PENGUINS.read_text())
    pairs = [
        pair
        for own, old in zip(rows_of(done.out), given, strict=True)
        for pair in zip(own.values(), old.values(), strict=True)
    ]
    assert all(new == old if old not in ("", "NA") else new not in ("", "NA") for new, old in pairs)
    assert "Filled 19 cells: 11 in 'sex'" in done.err
    assert command("impute penguins.csv --model i.nk").out == done.out
    assert len(rows_of(command("impute penguins.csv --model i.nk --explain 1").out)) == 19


@pytest.mark.parametrize("output", ["o.csv", "o.parquet"])
def test_filled_cells_are_spelled_as_their_columns_are(command, output):
    lines = [f"{n},5;1.00{n},25 €;{n}0%;1{n}:30;2{n}/01/2020" for n in range(1, 4)]
    Path("t.csv").write_text("\n".join(["x;price;share;at;day", *lines, "2,5;;;;"]), "utf-8")
    command("impute t.csv -k 1 --save i.nk -o", output)
    assert (frame := nk.read_table(output)).row(3) == frame.row(1)
    new = b"x;price;share;at;day\n2,5;;;;"
    assert command("impute - --model i.nk", stdin=new).out.endswith('"2,5",1002.25,20,12:30:00,2020-01-22\n')


def test_recommend_from_a_file_and_from_a_model(command):
    pairs = [(user, f"{item:03}") for user in range(12) for item in range(user % 2, 10, 2) if item != user]
    Path("t.csv").write_text(
        "userId,productId,rating\n" + "".join(f"{a},{b},{4 + a % 2}\n" for a, b in pairs)
    )
    found = rows_of(command("recommend t.csv -n 1 --save r.nk").out)
    assert [(row["user"], row["item"]) for row in found[:10]] == [(str(n), f"{n:03}") for n in range(10)]
    (row,) = rows_of(command("recommend r.nk --for 3 -n 1 --explain 1").out)
    assert (row["item"], int(row["because_1"]) % 2, row["popular"]) == ("003", 1, "false")
    assert {int(row["item"]) % 2 for row in rows_of(command("recommend r.nk --liked 002 -n 4").out)} == {0}
    assert {int(row["similar"]) % 2 for row in rows_of(command("recommend r.nk --similar-to 001").out)} == {1}
    command("add r.nk -", stdin=b"rating,userId,productId\n5,guest,001\n5,0,002\n")
    command("add r.nk -", stdin=b"rating,userId,productId\n5,3,003\n")
    assert rows_of(command("recommend r.nk --for 3 -n 1").out)[0]["popular"] == "true"
    assert json.loads(command("info r.nk --json").out)["interactions"] == len(pairs) + 2


def test_names_that_polars_would_take_for_patterns(command):
    Path("t.csv").write_text(
        "*,^x$,prediction,^y$\n" + "".join(f"{n}.5,a{n % 3},{n % 4},{n // 20}\n" for n in range(40))
    )
    command("fit t.csv -t ^y$ -o m.nk --report m.html")
    command("predict m.nk t.csv --explain 1 --proba -o o.parquet")
    command("predict m.nk t.csv --keep * -o o.xlsx")
    command("search t.csv -o s.csv")
    command("add m.nk t.csv")
    assert pl.read_parquet("o.parquet").columns[:5] == [
        "*_",
        "^x$_",
        "prediction_value",
        "^y$_",
        "prediction",
    ]


def test_help_and_the_daily_commands_do_without_slow_imports(python):
    loaded = python("""
        import contextlib, io, sys
        from nearkin.cli.app import main
        for line in "fit --help", "fit penguins.csv -t species -o m.nk", "predict m.nk penguins.csv -o o.csv":
            with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
                main(line.split())
            print(*sorted({"matplotlib", "numpy", "pandas", "sklearn"} & set(sys.modules)), end=";")
    """)
    assert (loaded, Path("o.csv").exists()) == (";numpy;numpy;", True)


MESSY = {
    "AirQualityUCI.csv": ("CO(GT)", 9357, 0.6),
    "SeoulBikeData.csv": ("y", 8760, 0.8),
    "SeoulBikeData_fr.csv": ("Nombre de vélos loués", 8760, 0.8),
    "auto_imports.csv": ("last", 201, 0.7),
    "bank-additional.csv": ("y", 4119, 0.88),
    "airfoil_self_noise.dat.txt": ("last", 1503, 0.85),
    "Residential-Building-Data-Set.xlsx": ("V-9", 372, 0.85),
}


@pytest.mark.parametrize("name", MESSY)
def test_real_messy_files_need_only_a_target(command, outside, name):
    path, (target, rows, least) = outside(f"messy/{name}"), MESSY[name]
    assert json.loads(command(["fit", path, "-t", target, "-o", "m.nk", "--json"]).out)["score"] > least
    assert len(rows_of(command("predict m.nk", path).out)) == rows


def test_a_real_broken_row_is_named(command, outside):
    path = outside("messy/Algerian_forest_fires_dataset_UPDATE.csv")
    assert (
        "line 171: column 'DC' holds numbers, but here it has '14.6 9'. Is a separator missing?"
        in command("fit", path, "-t Classes", status=1).err
    )
    fitted = json.loads(command("fit", path, "-t Classes --skip 171 --json").out)
    assert (fitted["rows"], fitted["classes"]) == (243, ["fire", "not fire"])
