"""Markdown as lines, streamed or all at once."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rich.text import Text

from agent.render import markdown
from agent.render.code import highlight
from agent.render.console import draw, folded, grid, outline, prose, styled, wrapped
from agent.render.lines import BOLD, colourless, fit, fold, pad, paint, unstyled, width, wrap
from agent.render.stream import MarkdownStream, render_markdown

LINES = [
    *(
        "",
        "",
        "",
        "plain words that run on for long enough to wrap",
        "**bold** and `code`",
        "*open",
        "close*",
        "漢字 é",
    ),
    *("# Title", "#tag", "===", "---", "***", "- item", "* other", "-", "  - nested", "  more", "    deep", "\tx"),
    *("1. one", "1. again", "7) seven", "> quote", "> - in", ">", "```", "```python", "````", "~~~", "  ```sh"),
    *('"""', "def f(x):", "/* a", "b */", "a | b", "- c | d", "-|-", "--- | --:", "| x | y |", "[a](http://b.c)"),
    *("[a]: http://b.c", "<b>", "a\r", "\x1b[2J", "&#13;&#x202e;", "x = 1\n" * 14, "y = `\n" + "z\n" * 90),
    "| x | y |\n|-|-|" + "\n| 1 | two |" * 99,
]
documents = st.lists(st.sampled_from(LINES), max_size=25).map("\n".join)


def plain(text, columns=40):
    return [unstyled(line) for line in render_markdown(text, columns)]


@settings(max_examples=150)
@example("- item\n- a | b\n--- | --:\n> quote", [1], 30)
@given(documents, st.lists(st.integers(1, 60), min_size=1, max_size=5), st.sampled_from([12, 30, 100]))
def test_streaming_equals_the_one_shot_render(text, sizes, columns):
    stream, lines, at, step = MarkdownStream(), [], 0, 0
    while at < len(text):
        size = sizes[step % len(sizes)]
        stream.add(text[at : at + size])
        lines += stream.take(columns)
        if step % 16 == 0:
            stream.preview(columns)
        at, step = at + size, step + 1
    assert lines + stream.finish(columns) == render_markdown(text, columns)


@given(documents | st.text())
def test_only_our_own_styles_reach_the_terminal(text):
    assert not re.search("[\0-\x08\x0a-\x1f\x7f-\x9f\u202e]", "".join(plain(text)))


@given(st.text(" ab漢é\t", max_size=80), st.integers(2, 20))
def test_wrapping_fits_and_loses_nothing(text, columns):
    ours, rich = paint(text, BOLD), Text(text.replace("\t", " "), BOLD)
    for rows in (wrap(ours, columns), fold(ours, columns), wrapped(rich, columns), folded(rich, columns)):
        assert all(width(row) <= columns for row in rows)
        assert "".join("".join(map(unstyled, rows)).split()) == "".join(text.split())
        assert all(row.startswith("\x1b[1m") for row in rows if unstyled(row).strip())


def test_code_keeps_column_zero_and_its_long_lines_even_in_a_list():
    long = "run " + "--flag " * 20 + "end"
    assert plain(f"1. Do this:\n\n   ```sh\n   {long}\n   \tx\n   ```\n1. Then *that*") == [
        *("1. Do this:", "", "─── sh", long, "\tx", "───", "2. Then that")
    ]


def test_a_long_code_block_is_let_go_while_it_is_open():
    stream, given_out = MarkdownStream(), []
    stream.add("```python\n")
    for number in range(3000):
        stream.add(f"value = {number}\n")
        given_out += stream.take(80)
    assert len(given_out) > 2980 and len(stream.preview(80)) < 20


def test_a_long_table_is_let_go_page_by_page():
    lines = ["n | square\n", "-|-\n", *(f"{number} | {number**2}\n" for number in range(350))]
    stream, given_out = MarkdownStream(), []
    for at in range(0, len(lines), 7):
        stream.add("".join(lines[at : at + 7]))
        given_out += stream.take(80)
    assert unstyled(given_out[-1]).split() == ["299", "89401"]
    assert given_out + stream.finish(80) == render_markdown("".join(lines), 80)


def test_a_table_is_drawn_a_few_cells_at_a_time_and_no_cut_shows(monkeypatch):
    source = "n | words\n-:|-\n" + "".join(f"{number} | {'a few ' * (number % 9)}\n" for number in range(130))
    drawn, real = [], markdown.draw
    monkeypatch.setattr(markdown, "draw", lambda columns, table: drawn.append(table.row_count) or real(columns, table))
    lines = MarkdownStream().feed(source, 30, is_last=True)
    first = next(lines)
    assert 0 < 2 * sum(drawn) <= markdown.TABLE_PIECE
    in_pieces = [first, *lines]
    monkeypatch.setattr(markdown, "TABLE_PIECE", len(source))
    assert in_pieces == render_markdown(source, 30)


def test_a_docstring_is_not_cut_between_pieces():
    lines = list(map(styled, highlight(["x = 1"] * 10 + ['"""', "if", "if", "if", '"""'], "python")))
    assert lines[-2] == lines[-4] != styled(next(highlight(["if"], "python")))


def test_an_indented_line_wraps_under_its_start_or_after_its_label():
    text = "Hidden:\n\n  /a/long/path/[b]of/no/words\n  a key  export  KEY and more"
    rows = ["Hidden:", "", "  /a/long/path/[b]of", "  /no/words", "  a key  export  KEY", "         and more"]
    assert draw(20, outline(text)) == rows


def test_links_show_where_they_lead():
    assert plain("[bank](http://evil.test) <http://a.test>", 80) == ["bank (http://evil.test) http://a.test"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (40, ["Name       Count", "────────────────", "漢字 pear     12"]),
        (12, ["• Name: 漢字", "  pear", "  Count: 12"]),
    ],
)
def test_tables_line_up_or_become_lists(columns, expected):
    assert plain("Name | Count\n--|--:\n漢字 pear | 12", columns) == expected


@pytest.mark.parametrize("text", ["List<String> x", "<div>kept</div>", "[red]a[/red] [/b]", ":smile: 1.5"])
def test_markup_of_any_kind_stays_text(text):
    assert plain(text) == prose(text, 40) == draw(40, text) == [text]
    assert plain(f"a | b\n-|-\n{text} | y")[2].startswith(text)


@given(st.lists(st.text("abc漢", min_size=1, max_size=60), min_size=2, max_size=4), st.integers(20, 60))
def test_no_cell_is_cut(cells, columns):
    heading = "|".join("#" * len(cells)) + "|\n" + "-|" * len(cells)
    table, aligned = plain(f"|{heading}\n{'|'.join(cells)}", columns), draw(columns, grid([cells]))
    for lines in (table, aligned):
        assert all(width(line) <= columns for line in lines)
        assert sorted(re.findall("[abc漢]", "".join(lines))) == sorted("".join(cells))


@pytest.mark.parametrize(
    "text",
    [
        "Some **bold** words that go on, and `code` too, past the edge.",
        "a | bb\n-|-:\nlong words in a cell that wraps around | 2",
    ],
)
def test_the_open_block_looks_as_it_will_when_finished(text):
    stream = MarkdownStream()
    stream.add(text)
    assert [unstyled(line).rstrip() for line in stream.preview(30)] == [line.rstrip() for line in plain(text, 30)]


def test_without_colour_other_styles_stay():
    assert colourless("\x1b[1;36ma\x1b[0m \x1b[31mb\x1b[2;48;2;1;2;3mc") == "\x1b[1ma\x1b[0m b\x1b[2mc"


@pytest.mark.parametrize(("opening", "joint"), [("", " "), ("", "\n"), ("- ", " "), ("> ", "\n> "), ("", "")])
def test_a_huge_paragraph_is_laid_out_piece_by_piece_and_no_cut_shows(opening, joint, monkeypatch):
    sentence = "Some **bold words** and `a b` or _slanted ones_ with [a link](x) {}." if joint else "漢字{}"
    source = opening + joint.join(map(sentence.format, range(400 if joint else 3000)))
    sizes, wrapped = [], markdown.wrapped
    monkeypatch.setattr(markdown, "wrapped", lambda text, columns: sizes.append(len(text)) or wrapped(text, columns))
    lines = MarkdownStream().feed(source, 60, is_last=True)
    first = next(lines)
    assert sum(sizes) <= 2 * markdown.PIECE
    in_pieces = [first, *lines]
    monkeypatch.setattr(markdown, "PIECE", len(source))
    assert list(map(unstyled, in_pieces)) == list(map(unstyled, render_markdown(source, 60)))


@pytest.mark.parametrize("glyph", ["日", "🇩🇪", "👍🏽", "❤\ufe0f", "👨\u200d👩\u200d👧", "1\ufe0f\u20e3"])
def test_rows_break_between_whole_glyphs(glyph):
    assert fold(glyph * 3, 3) == [glyph] * 3
    assert pad(fit(glyph * 3, 4), 4) == f"{glyph}… "


def test_a_joiner_takes_neither_a_letter_nor_a_style_with_it():
    assert width("a\u200db") == 2
    assert list(map(unstyled, fold("abcd\u200d" + paint("bold", BOLD), 5))) == ["abcd\u200db", "old"]


def test_a_tab_has_a_width():
    assert width(paint("a", BOLD) + "\tb") == 9
    assert fit("a\tb\tc", 8) == "a    b …"
