"""Filling in a skill's text, and fitting the list of skills into its budget."""

import shlex
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import UserError
from agent.features.skills import listing
from agent.features.skills.use import Template


def filled(body, arguments, names=()):
    return "".join(piece.text for piece in Template(arguments, list(names), {"CLAUDE_EFFORT": "low"}).pieces(body))


@pytest.mark.parametrize(
    ("body", "arguments", "expected"),
    [
        ("$ARGUMENTS", 'a  "b c"', 'a  "b c"'),
        ("$0|$ARGUMENTS[1]|$2|$ARGUMENTS[2]", 'a "b c"', "a|b c|$2|$ARGUMENTS[2]"),
        ("$issue|$issues|$branch.", "12", "12|$issues|."),
        ("```sh\ngh issue view $0\n```", "12", "```sh\ngh issue view 12\n```"),
        ("Plain.", "don't stop", "Plain.\n\nARGUMENTS: don't stop"),
        ("Costs $100.", "x", "Costs $100.\n\nARGUMENTS: x"),
        ("$0 $1", "don't stop", "don't stop"),
        ("Look under $0 for $1/day.md", "a b", "Look under a for b/day.md"),
        (r"\$0 $0", "a", "$0 a"),
        ("$0 $1", "$1 ${CLAUDE_EFFORT}", "$1 ${CLAUDE_EFFORT}"),
        ("${CLAUDE_EFFORT} ${HOME} [$ARGUMENTS]", "", "low ${HOME} []"),
        ("请修复$ARGUMENTS的问题", "登录", "请修复登录的问题"),
    ],
)
def test_substitutions(body, arguments, expected):
    assert filled(body, arguments, ["issue", "branch"]) == expected


@pytest.mark.parametrize(
    "body",
    [
        "Over $2,500 or under $0.75.",
        "From $1.5M, or $1,00.",
        "A $3 fee.",
        "Flag fees over $1, and a balance of $0.",
        "It costs $1-$2, or $0/month for $1 million.",
        "```sql\nselect $1\n```",
        "```bash\nf() {\n  echo $1\n}\n```",
        "Run `awk -F: '{print $1, $2}'`.",
    ],
)
def test_what_only_looks_like_a_placeholder_stays(body):
    assert filled(body, "check the March invoices") == f"{body}\n\nARGUMENTS: check the March invoices"


def test_numbers_count_up_to_a_gap_or_as_far_as_declared():
    assert filled(r"$0, $1,$2. \$1.00 $4", "a b c d e") == "a, b,c. $1.00 $4\n\nARGUMENTS: a b c d e"
    assert Template("a b c d e f", [], {}, hint="[from] [by way of] <to>").pieces("$2 $5")[0].text == "c $5"


@given(
    st.text("a '\"`$\\;&|(){}*#!~=\n<>é", min_size=1, max_size=12),
    st.sampled_from(["$0", '"$0"', "'$0'", "\"\"''$0", '"$(true)$0"', "${NONE}$0"]),
    st.sampled_from(["", "# it's a comment\n", ": \"it's\" 'a \"' \\'; ", ": '$(a' ')'; ", ': $0 "$0"; ']),
)
def test_an_argument_reaches_the_command_as_text(value, written, before):
    command = filled(f"```!\n{before}printf '<%s>' {written}\n```", shlex.quote(value))
    assert subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout == f"<{value}>"


@pytest.mark.parametrize(
    "command",
    [
        "cat <<END\n$0\nEND",
        "echo $(( $0 ))",
        'echo "$(echo $0)"',
        "echo # $0",
        "echo $'$0'",
        "echo `echo $0`",
        'eval "echo $0"',
        "bash -lc 'echo $0'",
    ],
)
def test_where_quoting_is_not_enough_only_plain_values_go(command):
    assert filled(f"```!\n{command}\n```", "src/a.py") == command.replace("$0", "src/a.py")
    with pytest.raises(UserError, match="could be taken for shell code"):
        filled(f"```!\n{command}\n```", "'a;b'")


@given(st.lists(st.integers(0, 400), max_size=40), st.integers(0, 5000))
def test_the_listing_keeps_to_its_budget_and_cuts_only_when_it_must(lengths, budget):
    skills = [SimpleNamespace(name=f"s{number}", description="d" * length) for number, length in enumerate(lengths)]
    entries = [line for line in listing(skills, budget).splitlines() if line.startswith("- ")]
    assert sum(len(line) + 1 for line in entries) <= budget
    if sum(len(f"- {skill.name}: {skill.description}\n") for skill in skills) <= budget:
        assert [line.count("d") for line in entries] == lengths
