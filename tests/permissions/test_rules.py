import fnmatch
import random

import pytest

from permissions import RuleError, globs, parse_rule, split_rules, wildcard
from permissions.families import TOOLS
from permissions.secrets import looks_secret


@pytest.mark.parametrize(
    ("text", "tool", "field", "spec"),
    [
        ("Bash(*)", "Bash", "", None),
        (" Bash( echo (a) ) ", "Bash", "", "echo (a)"),
        ("Task(Explore)", "Agent", "", "Explore"),
        ("Agent(model : opus)", "Agent", "model", "opus"),
        ("Bash(timeout:*)", "Bash", "", "timeout:*"),
        ("Bash(timeout:5*)", "Bash", "timeout", "5*"),
        ("Bash(command:rm:*)", "Bash", "", "rm:*"),
        ("Read(file_path:.env)", "Read", "", ".env"),
        ("Skill(plugin:name)", "Skill", "", "plugin:name"),
        ("WebFetch(domain:Example.COM.:443)", "WebFetch", "", "domain:example.com"),
        ("mcp__s__t(repo:a*)", "mcp__s__t", "repo", "a*"),
        ("Future(anything)", "Future", "", "anything"),
    ],
)
def test_grammar(text, tool, field, spec):
    rule = parse_rule(text, "deny")
    assert (rule.tool, rule.field, rule.spec) == (tool, field, spec)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Bash(a",
        "Bash(a) b",
        "Bash()",
        "rm -rf",
        "WebSearch(a)",
        "WebFetch(a.com)",
        "WebFetch(domain:https://a.com)",
    ],
)
def test_rules_that_cannot_be_understood(text):
    with pytest.raises(RuleError):
        parse_rule(text, "deny")


@pytest.mark.parametrize("text", ["*", "mcp__*", "mcp__a*__t", "Web*", "Agent(model:opus)", "Read(!a)"])
def test_forms_for_limits_only(text):
    assert parse_rule(text, "ask").is_restriction
    with pytest.raises(RuleError):
        parse_rule(text, "allow")


def test_split_rules():
    assert split_rules(r"Bash(git *, a),Edit  Read(a\) b) ,") == ["Bash(git *, a)", "Edit", r"Read(a\) b)"]


def test_every_tool_has_a_family():
    assert len(TOOLS) == 42


def test_patterns_agree_with_fnmatch():
    dice = random.Random(1)
    for _ in range(2000):
        text = "".join(dice.choices("ab.", k=dice.randrange(6)))
        glob = "".join(dice.choices(["a", "b", ".", "*", "*", "?", "[ab]", "[!a]"], k=dice.randrange(6)))
        assert globs.name_matches(glob, text) == fnmatch.fnmatchcase(text, glob)
        if set(glob) <= set("ab.*"):
            assert wildcard.matches(glob, text) == fnmatch.fnmatchcase(text, glob)


def test_patterns_cannot_run_away(scene):
    """With backtracking, none of these would ever finish."""
    assert scene.decide(f"-Read({'*a' * 40}*[b])", ("Read", {"file_path": "a" * 250})) == "allow"
    assert scene.decide(f"-Read({'**/a/' * 40}[b])", ("Read", {"file_path": "a/" * 200})) == "allow"
    assert scene.decide(f"-Bash({'*a' * 40}*b*)", "echo " + "a" * 5000) == "allow"


def test_secret_looking_values():
    secret = [
        "API_KEY=abc x",
        "curl -u me:pw",
        "psql postgres://a:b@c",
        "Bearer abcdef",
        "ghp_" + "a" * 30,
        "mysql -ppw",
    ]
    plain = ["API_KEY=$KEY x", "npm run test:token", "git checkout feature/long-branch-name-with-words", "mkdir -p a"]
    assert list(filter(looks_secret, secret + plain)) == secret
