"""The examples, and the commands in the docs. Their Python runs as doctests."""

import doctest
import re
import runpy
import shlex
import shutil
from pathlib import Path

import api_page
import nbclient
import nbformat
import pytest
import typer

from nearkin.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```console" in page.read_text("utf-8")
]


def test_digits(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"))
    assert float(re.search(r"unseen digits: (\S+)", capsys.readouterr().out)[1]) > 0.97


def test_the_notebook_shows_what_it_says():
    notebook = nbformat.read(ROOT / "examples" / "k_metric_scaling.ipynb", 4)
    nbclient.execute(notebook, cwd=str(ROOT / "examples"))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    scores = {name: float(score) for name, score in re.findall(r"(\w+): accuracy (\S+)", printed)}
    assert scores["scaled"] > scores["unscaled"] + 0.1
    assert all(
        abs(scores[name] - scores["euclidean"]) < 0.03 for name in ("manhattan", "chebyshev", "cosine")
    )
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_print_what_the_docs_show(command, page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    transcript = "".join(re.findall(r"```console\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for example in re.split(r"^\$ nearkin ", transcript, flags=re.MULTILINE)[1:]:
        line, shown = example.split("\n", 1)
        done, loosely = command(shlex.split(line)), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, done.err + done.out, loosely), done


def test_the_docs_name_every_command_and_flag():
    docs = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    for name, own in typer.main.get_command(app).commands.items():
        flags = [flag for parameter in own.params for flag in parameter.opts if flag.startswith("--")]
        assert [word for word in (name, *flags) if f"`{word}" not in docs] == []


def test_the_api_reference_is_up_to_date():
    assert api_page.PAGE.read_text("utf-8") == api_page.page(), "Run python tests/api_page.py"


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = (page.parent / name if name else page).read_text("utf-8")
            titles = re.findall(r"^#+ (.*)", target, re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in ["", *anchors], f"{page.name} links to {name}#{anchor}"
