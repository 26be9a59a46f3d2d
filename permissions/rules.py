"""The grammar of a rule: `Tool` or `Tool(spec)`."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct

from permissions import domains, wildcard
from permissions.families import FORMER_NAMES, ToolFacts, facts_of

Decision = Literal["allow", "ask", "deny"]
Scope = Literal["managed", "flag", "local", "project", "user", "session"]

MAX_RULE_LENGTH = 10_000


class RuleError(ValueError):
    """A rule cannot be understood. The message says why, and how to write it."""


class Source(Struct, frozen=True):
    """Where a rule comes from."""

    scope: Scope
    path: Path | None = None
    anchor: Path | None = None
    """What a leading `/` means in its path patterns. Without one, the scope decides."""

    def __str__(self) -> str:
        names = {"flag": "the command line", "session": "this session"}
        return str(self.path or names.get(self.scope, f"the {self.scope} settings"))


SESSION = Source("session")


class Rule(Struct, frozen=True):
    text: str
    """As written."""
    behavior: Decision
    tool: str
    """With aliases resolved. It may be a glob, or name a whole MCP server."""
    spec: str | None
    """The pattern; None for a bare rule. For WebFetch it is `domain:` and the host in its one spelling."""
    source: Source = SESSION
    reason: str = ""
    field: str = ""
    """Set for `Tool(field:value)`, where `spec` is the value."""

    @property
    def is_restriction(self) -> bool:
        return self.behavior != "allow"

    def names(self, tool: str) -> bool:
        """Whether the name before the parentheses covers this tool."""
        if "*" in self.tool:
            return wildcard.matches(self.tool, tool)
        return self.tool == tool or (_is_mcp_server(self.tool) and tool.startswith(f"{self.tool}__"))

    def __str__(self) -> str:
        return f"the {self.behavior} rule {self.text.strip()} from {self.source}"


def parse_rule(text: str, behavior: Decision, source: Source = SESSION, reason: str = "") -> Rule:
    """Raises RuleError. A rule for an unknown tool parses, since a later version may have that tool."""
    if len(text) > MAX_RULE_LENGTH:
        raise RuleError(f"a rule may have at most {MAX_RULE_LENGTH:,} characters")
    if not text.isascii() and any("\ud800" <= char <= "\udfff" for char in text):
        raise RuleError("it holds half of a character, or bytes that are not UTF-8")
    tool, spec = _split(text.strip())
    tool = FORMER_NAMES.get(tool, tool)
    if "*" in tool and behavior == "allow" and not _has_literal_server(tool):
        raise RuleError("an allow rule may use * in a tool name only after a server, as in mcp__github__get_*")
    facts = facts_of(tool)
    if spec is None or (facts is None and "*" not in tool):
        return Rule(text, behavior, tool, spec, source, reason)
    facts = facts or ToolFacts("mcp")  # The tools behind a glob can have any field, like a server's.
    field, value = _field_of(spec, facts)
    if field and behavior == "allow":
        raise RuleError(f"{field}:... works only in deny and ask rules")
    if field and field != facts.main:
        return Rule(text, behavior, tool, value, source, reason, field)
    return Rule(text, behavior, tool, _checked(value, tool, facts, behavior), source, reason)


def split_rules(text: str) -> list[str]:
    """The rules in a list separated by commas or spaces outside parentheses."""
    rules, depth, escaped = [""], 0, False
    for char in text:
        if depth == 0 and (char == "," or char.isspace()):
            rules.append("")
            continue
        rules[-1] += char
        if not escaped:
            depth = max(0, depth + (char == "(") - (char == ")"))
        escaped = char == "\\" and not escaped
    return [rule for rule in rules if rule]


def _split(text: str) -> tuple[str, str | None]:
    tool, opened, rest = text.partition("(")
    tool = tool.strip()
    if not tool or not all(char.isalnum() or char in "_-.*:" for char in tool):
        raise RuleError("a rule is a tool name, or a tool name and a pattern, as in Bash(npm test *)")
    if ":" in tool and not tool.startswith("mcp__"):
        raise RuleError("the pattern belongs in parentheses, as in Bash(npm test *)")
    if not opened:
        return tool, None
    if not rest.endswith(")"):
        raise RuleError("there is text after the closing parenthesis" if ")" in rest else "the ( is never closed")
    spec = rest[:-1].strip()
    if not spec:
        raise RuleError(f"the parentheses are empty; write {tool} to cover every call")
    return tool, None if spec == "*" else spec


def _field_of(spec: str, facts: ToolFacts) -> tuple[str, str]:
    """Split `field:value`. The field is empty when the spec is not of that form."""
    field, colon, value = (piece.strip() for piece in spec.partition(":"))
    if not colon or not field:
        return "", spec
    if facts.family in ("bash", "powershell") and spec.endswith(":*") and (value == "*" or field != facts.main):
        return "", spec
    if field == facts.main or field in facts.fields.split() or (facts.family == "mcp" and " " not in field):
        return field, value
    return "", spec


def _checked(spec: str, tool: str, facts: ToolFacts, behavior: Decision) -> str | None:
    if spec == "*":
        return None
    if facts.family in ("plain", "mcp"):
        fields = f" (its fields: {', '.join(facts.fields.split())})" if facts.fields else ""
        raise RuleError(f"{tool} takes no pattern; write {tool} alone, or field:value in a deny or ask rule{fields}")
    if "\0" in spec or not spec.removeprefix("!"):
        raise RuleError("the pattern is empty or holds a NUL character")
    if facts.family in ("read", "edit") and spec.startswith("!") and behavior == "allow":
        raise RuleError("! exempts paths only in deny and ask rules")
    if facts.family == "web":
        kind, _, host = spec.partition(":")
        try:
            return "domain:" + domains.pattern_of(host if kind.strip().lower() == "domain" else "")
        except ValueError:
            raise RuleError(
                "WebFetch takes a host with no scheme or path, as in WebFetch(domain:example.com)"
            ) from None
    return spec


def _is_mcp_server(name: str) -> bool:
    return name.startswith("mcp__") and "__" not in name[5:]


def _has_literal_server(glob: str) -> bool:
    server, separator, _ = glob.partition("*")[0].removeprefix("mcp__").partition("__")
    return glob.startswith("mcp__") and bool(server and separator)
