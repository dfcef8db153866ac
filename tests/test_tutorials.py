"""The tutorial notebooks run, and their stored copies are fit to read."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parent.parent / "tutorials"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def pictures_by_cell(notebook):
    return [sum("image/png" in out.get("data", {}) for out in cell.outputs) for cell in code_cells(notebook)]


def test_the_readme_lists_them_all():
    listed = re.findall(r"\]\((\w+\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert listed == [path.name for path in NOTEBOOKS]
    assert len(listed) >= 8


@each_notebook
def test_the_stored_copy_is_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert any(pictures_by_cell(notebook))
    assert "widgets" not in notebook.metadata
    assert path.stat().st_size < 600_000
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        assert not re.search(r"\r|Warning|(?<!\w)/\w+/|[A-Z]:\\", text), "a progress bar, warning or path"


@each_notebook
def test_its_links_lead_somewhere(path):
    prose = [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "markdown"]
    assert "**Next:**" in prose[-1]
    links = re.findall(r"\]\((?!https:)([^)#]+)", "\n".join(prose))
    assert [link for link in links if not (FOLDER / link).exists()] == []


@each_notebook
def test_it_runs_and_draws_its_pictures(path, tmp_path, monkeypatch):
    # Another backend would keep the pictures out of the notebook.
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = pictures_by_cell(notebook)
    # The limit is for one cell, which may have to compile the engine.
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(tmp_path)}}).execute()
    assert pictures_by_cell(notebook) == stored
    assert list(tmp_path.iterdir()) == []
