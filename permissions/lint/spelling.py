"""Mistakes that show in the text of one rule."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator

from permissions.families import OTHER_TOOLS, TOOLS, facts_of
from permissions.lint.finding import Finding, Kind, family, rewritten, shown
from permissions.policy import Policy
from permissions.rules import Rule
from permissions.secrets import looks_secret

# Names from other agents and from older settings files.
_FORMER_NAMES = {"ls": "Read", "notebookread": "Read", "view": "Read", "shell": "Bash", "slashcommand": "Skill"}
_SYSTEM_FOLDERS = ("/Users/", "/home/", "/tmp/", "/etc/", "/usr/", "/var/", "/opt/", "/mnt/", "/private/")


def spelling_findings(rule: Rule, policy: Policy) -> Iterator[Finding]:
    if looks_secret(rule.text):
        fix = "Remove the rule and replace the key; let the command take it from an environment variable."
        yield Finding("secret", "error", rule, "It seems to hold a key or a password.", fix)
    if facts_of(rule.tool) is None:
        yield from _unknown_tool(rule)
    elif rule.spec and not rule.field and family(rule) in ("read", "edit"):
        yield from _path(rule, rule.spec, policy)
    elif rule.spec and not rule.field and family(rule) == "bash":
        yield from _command(rule, rule.spec)


def nearest_tool(name: str) -> str | None:
    names = {tool.lower(): tool for tool in TOOLS} | _FORMER_NAMES
    close = difflib.get_close_matches(name.lower(), names, 1, 0.7)
    return names[close[0]] if close else None


def _broken(kind: Kind, rule: Rule, message: str, fix: str) -> Finding:
    return Finding(kind, "error" if rule.is_restriction else "warning", rule, message, fix)


def _unknown_tool(rule: Rule) -> Iterator[Finding]:
    if "*" in rule.tool:
        could_be_mcp = "mcp__".startswith(rule.tool.partition("*")[0])
        if not could_be_mcp and not any(map(rule.names, [*TOOLS, *OTHER_TOOLS])):
            yield _broken("unknown-tool", rule, f"No tool's name fits {rule.tool}.", "Correct the name or remove it.")
        return
    if rule.tool.lower().startswith("mcp"):
        fix = "Write an MCP tool as mcp__server__tool, with two underscores each time."
    elif nearest := nearest_tool(rule.tool):
        fix = f"Change it to {shown(rule.text.strip().replace(rule.tool, nearest, 1))}."
    elif rule.tool.islower() and rule.spec is None:
        fix = f"If it is a command, write Bash({rule.tool} *)."
    else:
        fix = "Remove it, unless another program reads this file."
    yield _broken("unknown-tool", rule, f"There is no tool named {rule.tool}, so the rule matches nothing.", fix)


def _path(rule: Rule, spec: str, policy: Policy) -> Iterator[Finding]:
    def dead(message: str, better: str, kind: Kind = "dead") -> Finding:
        return _broken(kind, rule, message, f"Change it to {rewritten(rule, better)}.")

    if (tight := re.sub(r"(?<=[/*]) +|(?<! ) +(?=/|\.?\*)", "", spec)) != spec:
        yield dead("The spaces count as part of the file name.", tight, "space")
    elif variable := re.match(r"\$\{?(HOME|PWD|CLAUDE_PROJECT_DIR)\b\}?", spec):
        start = "~" if variable[1] == "HOME" else "."
        yield dead("Variables are not expanded in paths.", start + spec[variable.end() :])
    elif spec.endswith(":*"):
        yield dead(":* ends a command prefix; in a path the colon is literal.", spec[:-2] + "*")
    elif re.search(r"\w\\[\w.]|\\\*\*", spec):
        yield dead("A backslash does not separate folders.", spec.replace("\\", "/"))
    elif re.search(r"\{[^{},]*,[^{}]*\}", spec):
        yield _broken("dead", rule, "Braces are not expanded in paths.", "Write one rule for each choice.")
    elif not rule.is_restriction and _meant_absolute(spec, rule, policy):
        yield dead("One leading / counts from the settings' own folder, not the file system's root.", "/" + spec)
    elif spec.startswith("!") and not _follows_a_path_restriction(rule, policy):
        fix = "Move it below the rule that it makes an exception to."
        yield Finding("dead", "warning", rule, "It exempts nothing: no path rule comes before it in its list.", fix)


def _meant_absolute(spec: str, rule: Rule, policy: Policy) -> bool:
    if not spec.startswith((*_SYSTEM_FOLDERS, f"{policy.home}/", f"{policy.project}/")):
        return False
    return not os.path.exists(os.path.join(rule.source.anchor or policy.project, spec.split("/")[1]))


def _follows_a_path_restriction(rule: Rule, policy: Policy) -> bool:
    for earlier in policy.rules:
        if earlier is rule:
            break
        same_list = (earlier.behavior, earlier.source) == (rule.behavior, rule.source)
        if same_list and family(earlier) in ("read", "edit") and not (earlier.spec or "").startswith("!"):
            return True
    return False


def _command(rule: Rule, spec: str) -> Iterator[Finding]:
    if re.search(r"(?<![\w/])\.\*$|^\^", spec) and not spec.startswith(("rm ", "ls ", "cat ")):
        better = re.sub(r"\.\*", "*", spec.removeprefix("^").removesuffix("$"))
        yield _broken("dead", rule, "A rule is not a regular expression.", f"Change it to {rewritten(rule, better)}.")
    elif re.match(r"[\w-]+:\* ", spec):
        better = spec.replace(":* ", " * ", 1)
        yield _broken("dead", rule, ":* has its meaning only at the end.", f"Change it to {rewritten(rule, better)}.")
    elif rule.is_restriction and "*" not in spec and _usually_takes_more(spec.split()):
        message = f"With no *, it stops only that very command: `{shown(spec)} x` gets past it."
        yield Finding("exact", "warning", rule, message, f"Change it to {rewritten(rule, spec + ' *')}.")
    elif not rule.text.strip().endswith(f"({spec})") and not rule.text.partition("(")[2].startswith("command"):
        message = "The spaces inside the parentheses are ignored here, but can make it match nothing in Claude Code."
        yield Finding("space", "note", rule, message, f"Change it to {rewritten(rule, spec.replace(' :*', ' *'))}.")


def _usually_takes_more(words: list[str]) -> bool:
    """A lone program or a last word that is a flag: in real use something follows."""
    return len(words) == 1 or words[-1].startswith("-") or (len(words) == 2 and words[0] == "git")
