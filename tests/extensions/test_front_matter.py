import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent import UserError
from agent.definitions.front_matter import Document, load


def fields(header):
    return Document(f"---\n{header}\n---\nBody", "SKILL.md")


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(project, codec, newline):
    (project / "a.md").write_bytes("\n--- \nName: café\n---\nOne\n---\nTwo\n".replace("\n", newline).encode(codec))
    document = load(project / "a.md")
    assert (document.text("name"), document.body) == ("café", "One\n---\nTwo\n")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: it fails, see http://x #12", "Use when: it fails, see http://x #12"),
        ("[file] [mode]", "[file] [mode]"),
        ("[file]", "[file]"),
        ("no", "no"),
        ("1.10 # a comment", "1.10"),
        ('"Quoted" and not', '"Quoted" and not'),
        ("'it''s'", "it's"),
        (r'"a\nb \"c\""', 'a\nb "c"'),
        (r'"C:\dir"', r"C:\dir"),
        ("one\n  two: three", "one two: three"),
        (">-\n  one\n  two\n\n  three", "one two\nthree"),
        ("|\n  # Title\n    two", "# Title\n  two"),
        ("", ""),
    ],
)
def test_text(written, meant):
    document = fields(f"description: {written}\n# note\nnext: 1")
    assert (document.text("description"), document.number("next")) == (meant, 1)


@pytest.mark.parametrize(
    "written",
    [
        "Read, Bash(echo a,b), *.{js,ts}",
        "'Read, Bash(echo a,b), *.{js,ts}'",
        '[Read, "Bash(echo a,b)", *.{js,ts}]',
        "[\n  Read, # safe\n  Bash(echo a,b),\n  '*.{js,ts}',\n]",
        "\n  - Read\n  # - Write\n  - Bash(echo a,b) # why\n  - '*.{js,ts}'",
        "\n- Read\n  #- Write\n- Bash(echo a,b)\n- *.{js,ts}",
        ">\n  Read, Bash(echo a,b),\n  *.{js,ts}",
    ],
)
def test_lists(written):
    assert fields(f"tools: {written}").items("tools") == ["Read", "Bash(echo a,b)", "*.{js,ts}"]


words = st.text("ab é:,'\"[]*-\\", min_size=1, max_size=40).map(str.strip).filter(bool)


@given(text=words, items=st.lists(words, max_size=4), flow=st.booleans())
def test_what_a_yaml_library_writes_is_read_back(text, items, flow):
    header = yaml.safe_dump({"a": text, "b": items}, default_flow_style=None if flow else False, allow_unicode=True)
    assert (fields(header).text("a"), fields(header).items("b")) == (text, items)


def test_nested_values_load_beside_fields_that_are_not_yaml():
    document = fields("description: a: b: c\nhooks:\n  Stop:\n    - command: x\nbackground: Yes")
    assert document.value("hooks", dict[str, list[dict[str, str]]]) == {"Stop": [{"command": "x"}]}
    assert (document.flag("background"), document.flag("absent", True)) == (True, True)


@pytest.mark.parametrize("text", ["No header\n---\na: b\n---\n", "---\nJust some prose.\n---\nMore\n", ""])
def test_text_without_front_matter_is_all_body(text):
    assert (Document(text).body, Document(text).keys()) == (text, [])


ALIASES = "".join(f"\n  k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else 'x'] * 9)}]" for n in range(12))


@pytest.mark.parametrize(
    "read",
    [
        lambda: fields("key: maybe").flag("key"),
        lambda: fields("key: many").number("key"),
        lambda: fields("key: [a").value("key", list),
        lambda: fields("key: text").value("key", dict),
        lambda: fields(f"key:{ALIASES}").value("key", dict),
        lambda: Document("---\nkey: never closed\n", "SKILL.md"),
    ],
)
def test_a_mistake_names_its_file(read):
    with pytest.raises(UserError, match=r"SKILL\.md: "):
        read()


def test_simple_fields_do_not_load_the_yaml_library():
    code = r"""
import sys
from agent.definitions.front_matter import Document
document = Document('---\na: "b"\nc:\n - d\n---\n')
print(document.text("a"), document.items("c"), "yaml" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "b ['d'] False\n"


@pytest.mark.parametrize(
    "more",
    [
        '\n<example>\nContext: a patch is done\nuser: "tidy it"\nAgent: yes\nreason: it fits\n</example>',
        'Context: a patch is done\nuser: "tidy it"\nassistant: I will',
        "Note: only for Python\n例: これ",
        "Write an <example> first",
    ],
)
def test_a_description_goes_on_in_unindented_lines(more):
    document = fields(f"description: Tidies.\n{more}\nTools: Read\ncontext: fork\nown-key: 1")
    assert document.text("description").split() == f"Tidies. {more}".split()
    assert document.keys() == ["description", "tools", "context", "ownkey"]


@pytest.mark.parametrize("written", ["allowed-tools", "allowed_tools", "allowedTools", "Allowed-Tools"])
def test_a_key_is_found_however_it_is_spelled(written):
    assert Document(f"---\n{written}: Read, Grep\n---\n").items("allowed-tools") == ["Read", "Grep"]
