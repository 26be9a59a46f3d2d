import pytest
from hypothesis import given
from hypothesis import strategies as st

from permissions import Policy, RuleError, Source, parse_rule
from permissions.lint import lint


@pytest.fixture
def policy(home, project):
    def policy(*lines):
        rules = [parse_rule(text, behavior) for behavior, _, text in (line.partition(" ") for line in lines)]
        return Policy(rules, root=project, home=home)

    return policy


@pytest.mark.parametrize(
    ("line", "kind", "said"),
    [
        ("deny bash(rm *)", "unknown-tool", "Change it to Bash(rm *)."),
        ("allow WebFech", "unknown-tool", "Change it to WebFetch."),
        ("deny mcp_github", "unknown-tool", "mcp__server__tool"),
        ("deny Zip*", "unknown-tool", "No tool's name"),
        ("deny Read( ** /*.key)", "space", "Change it to Read(**/*.key)."),
        ("deny Bash(curl :* )", "space", "Change it to Bash(curl *)."),
        ("deny Read($HOME/.ssh/**)", "dead", "Change it to Read(~/.ssh/**)."),
        ("deny Read(config\\secrets.json)", "dead", "Change it to Read(config/secrets.json)."),
        ("deny Read(*.{pem,key})", "dead", "one rule for each"),
        ("deny Read(!.env.example)", "dead", "exempts nothing"),
        ("deny Bash(git push .*)", "dead", "Change it to Bash(git push *)."),
        ("deny Bash(git commit --no-verify)", "exact", "Change it to Bash(git commit --no-verify *)."),
        ("allow Read(/usr/include/**)", "dead", "Change it to Read(//usr/include/**)."),
        ("allow Edit(.git/hooks/**)", "dead", "protected"),
        ("allow Bash(done)", "dead", "keyword"),
        ("allow Bash", "arbitrary-code", "every command"),
        ("allow Bash(python3.12:*)", "arbitrary-code", "python3.12 -c CODE"),
        ("allow Bash(.venv/bin/python -c *)", "arbitrary-code", "-c CODE"),
        ("allow Bash(git diff*)", "arbitrary-code", "Change it to Bash(git diff *)"),
        ("allow Bash(uv run *)", "arbitrary-code", "uv run PROGRAM"),
        ("allow Bash(* --version)", "arbitrary-code", "CODE --version"),
        ("allow Bash(API_TOKEN=hunter2 make deploy)", "secret", "key or a password"),
    ],
)
def test_one_mistake_gives_one_finding(policy, line, kind, said):
    (finding,) = lint(policy(line))
    assert finding.kind == kind
    assert said in f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(
    ("kind", "flagged", "other"),
    [
        ("duplicate", "allow Bash(tox *)", "allow Bash(tox *)"),
        ("shadowed", "allow Bash(git push origin *)", "deny Bash(git push:*)"),
        ("shadowed", "allow Bash(rm -fr build)", "ask Bash(rm -rf *)"),
        ("shadowed", "ask Bash(tox *)", "deny Bash"),
        ("shadowed", "allow Edit(secrets/*.json)", "deny Read(secrets/**)"),
        ("shadowed", "allow WebFetch(domain:a.example.com)", "deny WebFetch(domain:*.example.com)"),
        ("shadowed", "allow mcp__db__query", "deny mcp__db"),
        ("redundant", "allow Bash(npm run lint)", "allow Bash(npm run *)"),
        ("redundant", "allow Bash(npm run test:unit)", "allow Bash(npm run test:*)"),
        ("redundant", "deny Read(**/.env)", "deny Read(.env)"),
    ],
)
def test_a_rule_that_another_covers(policy, kind, flagged, other):
    rules = policy(other, flagged)
    (finding,) = lint(rules)
    assert finding.kind == kind
    assert finding.rule is rules.rules[1]


@pytest.mark.parametrize(
    "lines",
    [
        ["allow Bash(git push *)", "deny Bash(git push --force *)"],
        ["allow Bash(git stash push *)", "deny Bash(git push *)"],
        ["allow Edit(*.json)", "deny Edit(config/*.json)"],
        ["allow Edit(docs/**)", "ask Read(docs/**)"],
        ["allow Edit(.env.example)", "deny Edit(.env*)", "deny Edit(!.env.example)"],
        ["allow WebFetch(domain:example.com)", "deny WebFetch(domain:*.example.com)"],
        ["allow mcp__db", "deny mcp__db__drop", "deny mcp__*__delete_*"],
        ["allow Bash(python -m pytest *)", "allow Bash(uv run ruff *)", "allow Bash(which node)"],
        ["allow Bash(npx *)", "deny Bash(npx PACKAGE)"],
        ["allow Read(~/My Documents/**)", "deny Agent(model:opus)"],
    ],
)
def test_sound_rules_are_left_alone(policy, lines):
    assert lint(policy(*lines)) == []


def test_a_rule_in_another_file_makes_none_redundant(home, project):
    rules = [parse_rule("Bash(tox *)", "allow", Source(scope)) for scope in ("user", "project")]
    assert lint(Policy(rules, root=project, home=home)) == []


WORDS = st.lists(st.sampled_from(["run", "a", "b", "-f"]), max_size=3).map(lambda words: " ".join(["tool", *words]))
RULES = st.builds("{} Bash({}{})".format, st.sampled_from(["allow", "ask", "deny"]), WORDS, st.sampled_from(["", " *"]))


@given(st.lists(RULES, max_size=6), st.lists(WORDS, min_size=8, max_size=8))
def test_removing_every_rule_called_pointless_changes_no_verdict(policy, lines, commands):
    whole, lean = policy(*lines), policy()
    pointless = {id(found.rule) for found in lint(whole) if found.kind in ("duplicate", "shadowed", "redundant")}
    lean.set_rules(rule for rule in whole.rules if id(rule) not in pointless)
    for input in ({"command": command} for command in commands):
        assert whole.decide("Bash", input).decision == lean.decide("Bash", input).decision


@given(st.sampled_from(["Bash", "Read", "Edit", "Skill", "Agent"]), st.text("ab /*.:!\\[]{}$~'()-&", max_size=12))
def test_any_rule_that_parses_can_be_linted(policy, tool, spec):
    try:
        rules = policy(f"deny {tool}({spec})", f"ask {tool}({spec})", f"allow {tool}({spec.lstrip('! ')})")
    except RuleError:
        return
    assert all(finding.message and finding.fix for finding in lint(rules))
