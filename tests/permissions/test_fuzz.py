"""Seeded noise for the parsers."""

import random
import shutil
import subprocess

import pytest

from permissions import Policy, RuleError, ShellProfile, parse_rule
from permissions.lint import lint
from permissions.shell.model import Usage
from permissions.shell.scripts import check_awk
from tests.permissions.test_everyday import CASES

ROUNDS = 400
NOISE = [*"()[]{}*?!\\/~.:$'\"`;&|<>=#-+, \n\t\0é\ud800", "**", "..", ":*", " *", "$(", "${", "<<", "--", "&&", "1"]
TOOLS = ["Bash", "Read", "Edit", "Write", "Grep", "WebFetch", "Skill", "Agent", "mcp__a__b", "Web*", "Monitor"]
SPECS = ["git push *", "rm -rf:*", "A=1 make", "a | b", "src/**", "~/a", "//a", "!.env", "domain:*.a.test", "model:x"]
CALLS = [
    ("Bash", {"command": "git push -f $x && cat src/app.py > a"}),
    ("Read", {"file_path": "src/app.py"}),
    ("Write", {"file_path": "~/a"}),
    ("WebFetch", {"url": "https://b.a.test/"}),
    ("Skill", {"skill": "a"}),
]


def mutated(rng, text):
    for _ in range(rng.randint(0, 3)):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice([*NOISE, "", "", ""]) + text[at + rng.choice([0, 0, 1, 4]) :]
    return text


def test_any_rule_is_refused_with_a_message_or_can_be_used(scene):
    rng = random.Random(1)
    for _ in range(ROUNDS):
        text = f"{rng.choice(TOOLS)}({mutated(rng, rng.choice(SPECS))})"
        try:
            rule = parse_rule(mutated(rng, text) if rng.random() < 0.1 else text, rng.choice(["allow", "deny"]))
        except RuleError:
            continue
        policy = Policy([rule], root=scene.root, home=scene.home)
        lint(policy)
        for call in CALLS:
            assert "check failed" not in policy.decide(*call).reason, rule.text


def test_a_damaged_command_gets_a_verdict_and_never_hides_the_denied_one_before_it(scene):
    rng = random.Random(2)
    policy = scene.policy("+Bash , -Bash(halt *) , -Bash(git push -f *) , -Read(.env) , -Edit(*.sql)")
    for _ in range(ROUNDS * 3):
        command = "halt\n" + mutated(rng, rng.choice(CASES)[1].replace("/", "./"))
        verdict = policy.decide("Bash", {"command": command}, shell=ShellProfile(rng.choice(["bash", "zsh"])))
        assert "check failed" not in verdict.reason, command
        assert verdict.decision != "allow", command


@pytest.mark.skipif(not shutil.which("awk"), reason="needs awk")
def test_an_awk_program_that_passes_as_read_only_makes_no_file(tmp_path):
    rng = random.Random(3)
    decoys = ["x", "x++", "1", "(1)", "if (1)", "length", "print", "$", "x =", "/", "/", "/", '"', '"', '/"/', '"/"']
    decoys += ["/[/]/", "/#/", "#", "\\\n", "\n", ";", ";", ",", "(", ")", "&&", "~"]
    effects = ['system(":>made")', 'print 1 > "made"', 'printf("") >> "made"', 'print | ":>made"']
    for _ in range(ROUNDS * 10):
        before, after = (" ".join(rng.choices(decoys, k=rng.randint(0, 4))) for _ in range(2))
        program = f"BEGIN {{ {before} {rng.choice(['', ';'])} {rng.choice(effects)} ; {after}\n}}"
        check_awk(program, usage := Usage("read-only"))
        if usage.status == "read-only":
            subprocess.run(["awk", program], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            assert not (tmp_path / "made").exists(), program


def test_half_a_character_spoils_a_rule_but_hides_no_command(scene):
    with pytest.raises(RuleError, match="half of a character"):
        parse_rule("Read(\ud800)", "deny")
    assert scene.decide("-Read(.env)", "cat \ud800 .env") == "deny"
