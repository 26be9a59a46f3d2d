"""Our parse beside PowerShell's own, on generated scripts. Nothing generated is ever run."""

import json
import os
import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from permissions.powershell.parser import parse
from permissions.powershell.syntax import Assignment, Command, Effect, Redirect
from permissions.powershell.walker import steps_of
from permissions.shell.model import UNKNOWN
from permissions.shell.syntax import Unanalysable

COUNT = int(os.environ.get("REINS_TEST_SCRIPTS", "2500"))
ORACLE = r"""
using namespace System.Management.Automation.Language
function Word($node) {
  if ($node -is [StringConstantExpressionAst]) { return $node.Value }
  if ($node -is [ConstantExpressionAst]) { return $node.Extent.Text }
  if ($node -is [CommandParameterAst] -and -not $node.Argument) { return $node.Extent.Text }
  return "`0"
}
$answers = foreach ($script in [Console]::In.ReadToEnd() | ConvertFrom-Json) {
  $errors = $null
  $tree = [Parser]::ParseInput($script.text, [ref]$null, [ref]$errors)
  $found = @{ valid = -not $errors; commands = @(); files = @(); calls = @(); assigned = @() }
  if (-not $errors) {
    foreach ($node in $tree.FindAll({ $true }, $true)) {
      if ($node -is [CommandAst]) { $found.commands += , @(foreach ($e in $node.CommandElements) { Word $e }) }
      elseif ($node -is [FileRedirectionAst]) { $found.files += Word $node.Location }
      elseif ($node -is [InvokeMemberExpressionAst]) { $found.calls += $node.Member.Extent.Text }
      elseif ($node -is [AssignmentStatementAst]) { $found.assigned += $node.Left.Extent.Text }
    }
  }
  $found
}
ConvertTo-Json @($answers) -Depth 5 -Compress -EscapeHandling EscapeNonAscii
"""

NAMES = """git Get-Content ri % ? ./a.sh .\\b.ps1 /bin/ls r`m g'i't 7z python3 npm echo iffy foreach-object"""
WORDS = r"""a b.txt --format=%h -- -n -Force -Path:a 3 1.5 -1 0x10 1kb a,b ./x ..\y ~/z *.py a=b a@1.2 HEAD~1 a..b a#b
    $x $env:A $env:A/b $x.y $x[0] ${x} $x.Delete() $null 'a;b' 'it''s' "a|b" "a`"b" "a""b" "$x" "$" a"b"c a`;b @x é
    --x="y" [a] + ! % a:b http://h/p?q"""
REDIRECTS = ["> f", ">f", ">>f", "2>f", "2>&1", "*>f", "2>$null", "3>> 'f'", "*>&1"]
OPERANDS = """$x 1 'a' "b" $x.y $x.Trim() $x.Delete() [int]$x [IO.File]::Delete('a') $x[1] 1..3 $true"""
JOINS = ["; ", "\n", " | ", " && ", " || ", " |\n", "\n| ", " & ", " # c\n", " <# c #> ; ", "\r\n"]
NOISE = [
    *" \n\r;|&(){}[]'\"`$@#<>,.:-=*!?+\\",
    "<#",
    "#>",
    "`\n",
    "$(",
    '@"\n',
    '\n"@',
    "--%",
    "\u201c",
    "\u2013",
    "\xa0",
]
NAMES, WORDS, OPERANDS = map(str.split, (NAMES, WORDS, OPERANDS))


def script(dice, depth=0):
    statements = [statement(dice, depth) for _ in range(dice.choice([1, 1, 2, 3]))]
    return "".join(each + dice.choice(JOINS) for each in statements[:-1]) + statements[-1]


def statement(dice, depth):
    forms = ["<c>"] * 12 + ["& <c>", "<e>", "<e> -eq <e>", "<e> + <e>", "<e> > f", "$v = <c>", "$env:V = <e>"]
    nested = ["if (<e>) { <s> } else { <s> }", "foreach ($i in <e>) { <s> }", "try { <s> } catch { <s> }", "& { <s> }"]
    nested += ["do { <s> } while (<e>)", "$x.y = <c>", "return <c>", "for ($i = 0; $i -lt 2; $i++) { <s> }"]
    text = dice.choice(forms + nested * (depth < 2))
    makers = {"<c>": command, "<e>": operand, "<s>": script}
    for mark, make in makers.items():
        while mark in text:
            text = text.replace(mark, make(dice, depth + 1), 1)
    return text


def command(dice, depth):
    pieces = [operand(dice, depth, WORDS) if dice.random() < 0.85 else dice.choice(REDIRECTS) for _ in range(3)]
    return " ".join([dice.choice(NAMES), *pieces[: dice.randint(0, 3)]])


def operand(dice, depth, plain=OPERANDS):
    if depth > 2 or dice.random() < 0.8:
        return dice.choice(plain)
    form = dice.choice(["(<c>)", "$(<s>)", "@(<s>)", "{ <s> }", '"a $(<c>) b"', "@{ k = <c> }", '@"\n$(<c>)\n"@'])
    form = dice.choice([form] * 8 + ["@'\n<c>\n'@", "(<c>).y"])
    return form.replace("<c>", command(dice, depth + 1)).replace("<s>", script(dice, depth + 1))


def corpus(count, seed=1):
    dice = random.Random(seed)
    for _ in range(count):
        text = script(dice)
        for _ in range(dice.choice([0, 1, 1, 2, 3])):
            at = dice.randint(0, len(text))
            text = text[:at] + dice.choice([*NOISE, "", "", ""]) + text[at + dice.randint(0, 1) :]
        yield text


def ask_powershell(scripts):
    done = subprocess.run(
        ["pwsh", "-NoProfile", "-Command", ORACLE],
        input=json.dumps([{"text": text} for text in scripts]),
        env=os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def agrees(word, theirs):
    """What we take for known text must be that text. Lists, `-Name:value` and constants are no single string."""
    if word.items or UNKNOWN in word.text or word.text in ("$null", "$true"):
        return True
    return word.text == theirs.replace("\r\n", "\n")


def difference(items, theirs):
    ours = [[item.name, *item.args] for item in items if isinstance(item, Command)]
    ours.sort(key=lambda words: sum(UNKNOWN in word.text or bool(word.items) for word in words))
    left = sorted(theirs["commands"], key=lambda words: -words.count(UNKNOWN))
    for words in ours:
        fitting = [other for other in left if len(other) == len(words) and all(map(agrees, words, other))]
        if fitting:
            left.remove(fitting[0])
    if left:
        return f"missed {left}"
    targets = [item.target for item in items if isinstance(item, Redirect)]
    if len(targets) < len(theirs["files"]) or not all(any(agrees(t, f) for t in targets) for f in theirs["files"]):
        return f"missed a redirection to one of {theirs['files']}"
    effects = sum(isinstance(item, Effect | Assignment) for item in items)
    calls = [name for name in theirs["calls"] if name != "Trim"]
    assigned = [target for target in theirs["assigned"] if not target[1:].replace("_", "").isalnum()]
    return f"missed one of {calls + assigned}" if effects < len(calls + assigned) else ""


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs pwsh")
def test_whatever_we_accept_holds_no_command_redirection_or_call_that_we_missed():
    scripts, compared, wrong = list(corpus(COUNT)), 0, []
    for text, theirs in zip(scripts, ask_powershell(scripts), strict=True):
        try:
            items = parse(text)
        except Unanalysable:
            continue
        compared += theirs["valid"]
        if theirs["valid"] and (found := difference(items, theirs)):
            wrong.append((text, found))
    assert sorted(wrong, key=lambda each: len(each[0]))[:10] == []
    assert compared > COUNT / 4


@given(st.lists(st.sampled_from([*NOISE, *NAMES, *WORDS, "\0"]), max_size=20).map("".join))
def test_any_text_is_parsed_or_called_opaque(text):
    steps = steps_of(text, "/nowhere", "/nowhere")
    try:
        parse(text)
    except Unanalysable:
        assert any(step.usage.opaque for step in steps)


@pytest.mark.parametrize("text", ["(" * 5000, "$a=" * 5000, "a " * 200_000, '"' + "$(" * 5000, "$a[" * 5000])
def test_scripts_past_the_limits_are_refused(text):
    with pytest.raises(Unanalysable, match=r"too deeply|longer than"):
        parse(text)
