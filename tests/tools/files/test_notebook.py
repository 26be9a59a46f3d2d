import base64
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tools.files.notebook import Notebook
from tools.files.notebook_edit import NotebookEdit
from tools.files.read import Read


def code(source, outputs=(), **more):
    return {"cell_type": "code", "execution_count": 1, **more, "metadata": {}, "outputs": outputs, "source": [source]}


def notebook(cells, minor=5):
    return {"cells": cells, "metadata": {"title": "Résumé", "cells": []}, "nbformat": 4, "nbformat_minor": minor}


@pytest.fixture
def opened(use, project):
    def opened(cells, minor=5):
        (project / "n.ipynb").write_text(json.dumps(notebook(cells, minor), indent=1, ensure_ascii=False) + "\n")
        return use(Read, file_path="n.ipynb")

    return opened


@pytest.fixture
def change(use, project):
    def change(**input):
        result = use(NotebookEdit, notebook_path="n.ipynb", **input)
        return result, json.loads((project / "n.ipynb").read_text())["cells"]

    return change


def test_read_shows_cells_outputs_and_valid_pictures(opened):
    Image.new("RGB", (3, 3)).save(png := io.BytesIO(), "PNG")
    outputs = [
        {"output_type": "stream", "text": ["one\n", "two\n"]},
        {"output_type": "error", "ename": "KeyError", "evalue": "'x'", "traceback": ["\x1b[31mTrace\x1b[0m"]},
        {"output_type": "display_data", "data": {"image/png": base64.b64encode(png.getvalue()).decode()}},
        {"output_type": "display_data", "data": {"image/png": "bm90", "text/plain": "<Figure>"}},
    ]
    result = opened([code("plot()", outputs, id="p"), code("x")])
    assert result.text.startswith(
        '<cell id="p" type="code">\nplot()\n<output>\none\ntwo\nKeyError: \'x\'\nTrace\n[image/png]\n<Figure>\n'
        "</output>\n</cell>\n[image]\n[A picture is left out."
    )
    assert [cell["cell_id"] for cell in result.data["file"]["cells"]] == ["p", "cell-1"]


def test_a_long_notebook_is_paged_by_cell(opened, use):
    first = opened([code(f"{n} " + "x" * 40_000, [{"text": "y" * 1_000_000}]) for n in range(3)])
    assert "Read on with offset 2" in first.text
    assert "990,000 characters of output are left out" in first.text
    assert use(Read, file_path="n.ipynb", offset=3).text.startswith('<cell id="cell-2"')


def test_a_broken_notebook_is_shown_as_text_and_not_edited(use, project):
    (project / "n.ipynb").write_text('{"cells": [\n<<<<<<< ours\n')
    assert "2\t<<<<<<< ours" in use(Read, file_path="n.ipynb").text
    assert "not a valid" in use(NotebookEdit, notebook_path="n.ipynb", cell_id="cell-0", edit_mode="delete").text


def test_replace_changes_the_source_alone(opened, change):
    opened([code("a", [{"text": "1"}], id="one")])
    result, cells = change(cell_id="one", new_source="b\nc\fd")
    assert cells == [code("a", [{"text": "1"}], id="one") | {"source": ["b\n", "c\fd"]}]
    assert result.display.hunks[0].lines == ["-a", "+b", "+c\fd"]
    assert (result.data["cell_id"], result.data["language"]) == ("one", "python")


def test_a_cell_has_just_the_fields_of_its_type(opened, change):
    opened([code("a", id="one")])
    markdown = {"cell_type": "markdown", "id": "one", "metadata": {}, "source": ["b"]}
    assert change(cell_id="one", new_source="b", cell_type="markdown")[1] == [markdown]
    assert change(cell_id="one", new_source="c", cell_type="code")[1] == [code("c", [], id="one", execution_count=None)]


@pytest.mark.parametrize("minor", [4, 5])
def test_insert_and_delete(opened, change, minor):
    opened([], minor)
    result, _ = change(edit_mode="insert", cell_type="code", new_source="b")
    change(edit_mode="insert", cell_type="code", new_source="c", cell_id=result.data["cell_id"])
    _, cells = change(edit_mode="insert", cell_type="markdown", new_source="a")
    assert [(cell["source"], "id" in cell) for cell in cells] == [([text], minor == 5) for text in "abc"]
    assert change(edit_mode="delete", cell_id="cell-1")[1] == [cells[0], cells[2]]


@pytest.mark.parametrize(
    ("input", "said"),
    [
        ({"cell_id": "absent", "new_source": ""}, "The ids are: twin, twin"),
        ({"cell_id": "twin", "new_source": ""}, "Several cells"),
        ({"cell_id": "cell-0"}, "new_source"),
        ({"new_source": ""}, "cell_id"),
        ({"new_source": "", "edit_mode": "insert"}, "cell_type"),
    ],
)
def test_a_refusal_changes_nothing(opened, change, input, said):
    opened(before := [code("a", [], id="twin"), code("b", [], id="twin")])
    result, cells = change(**input)
    assert (result.is_error, said in result.text, cells) == (True, True, before)


def test_other_cells_keep_their_very_spelling():
    text = '{"cells": [ {"cell_type":"raw","metadata":{"n":1.50,"s":"\\/"}}, {"cell_type": "raw"} ]}'
    assert Notebook(text).spliced(1, 2, {"cell_type": "code"}) == text.replace(': "raw"', ': "code"')


@given(
    sources=st.lists(st.text('aé"\\]\n', max_size=4), max_size=4),
    place=st.integers(0, 4),
    removed=st.integers(0, 1),
    added=st.booleans(),
    indent=st.sampled_from([None, 1, 4, "\t"]),
    escaped=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_a_change_looks_as_if_the_same_program_had_saved_it(sources, place, removed, added, indent, escaped, newline):
    def dumped(cells):
        return json.dumps(notebook(cells), indent=indent, ensure_ascii=escaped).replace("\n", newline)

    cells, new = list(map(code, sources)), [code("néw\n")] * added
    start = min(place, len(cells))
    stop = min(start + removed, len(cells))
    after = Notebook(dumped(cells)).spliced(start, stop, new[0] if new else None)
    assert after == dumped(cells[:start] + new + cells[stop:])
