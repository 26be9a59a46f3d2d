"""Allow rules that approve nothing, and ones that approve anything."""

from __future__ import annotations

import re
from collections.abc import Iterator

from permissions.lint.finding import ANY, Finding, family, rewritten, shown, trial, witnesses
from permissions.policy import Policy
from permissions.rules import Rule

# Programs, and arguments with which they run code that the caller picks. The engine says whether a rule admits them.
_ESCAPES = {
    "python pypy": ["-c CODE", "-c ' CODE'", "- <<< CODE", "<<< CODE", "-m pip install PACKAGE"],
    "node bun perl ruby lua Rscript osascript tsx ts-node": ["-e CODE", "-e ' CODE'", "- <<< CODE", "<<< CODE"],
    "php": ["-r CODE"],
    "deno": ["eval CODE", "run -A URL"],
    "bash sh zsh dash fish pwsh source . java": ["SCRIPT"],
    "npx bunx pnpx uvx": ["PACKAGE"],
    "npm pnpm yarn bun": ["exec PROGRAM", "dlx PACKAGE", "install PACKAGE", "add PACKAGE"],
    "uv poetry pipenv pdm hatch pixi pipx conda": ["run PROGRAM", "run python -c CODE", "pip install PACKAGE"],
    "pip gem cargo brew": ["install PACKAGE"],
    "bundle direnv mise composer": ["exec PROGRAM"],
    "go": ["run PACKAGE@latest"],
    "rustup": ["run stable PROGRAM"],
    "make": ["--eval CODE"],
    "git": ["rebase --exec PROGRAM", "submodule foreach PROGRAM", "config core.pager PROGRAM", "difftool -x PROGRAM"],
    "gh": ["alias set --shell NAME CODE"],
    "docker podman": ["run -v /:/host IMAGE", "exec CONTAINER PROGRAM", "compose run SERVICE PROGRAM"],
    "kubectl": ["exec POD -- PROGRAM"],
    "ssh": ["HOST PROGRAM"],
}
_ESCAPES_OF = {
    program: [arguments for names, some in _ESCAPES.items() if program in names.split() for arguments in some]
    for program in " ".join(_ESCAPES).split()
}
_SHELL_KEYWORDS = ("do", "done", "then", "else", "elif", "fi", "esac", "for", "while", "until", "if", "case")


def effect_findings(rule: Rule, policy: Policy) -> Iterator[Finding]:
    if rule.is_restriction:
        return
    if rule.spec is None and family(rule) in ("bash", "powershell"):
        fix = "Allow the commands that you use by name; `reins permissions suggest` finds them."
        yield Finding("arbitrary-code", "warning", rule, "It allows every command that no deny or ask rule stops.", fix)
    elif command := escape_of(rule, policy):
        fix = "Name the script or subcommand that you need after the program, or turn the sandbox on."
        if re.search(r"\w\*$", spec := rule.spec or "") and not command.startswith(f"{spec[:-1]} "):
            fix = f"Change it to {rewritten(rule, spec[:-1] + ' *')}: without the space, longer words match too."
        yield Finding("arbitrary-code", "warning", rule, f"It lets any code run, as in `{shown(command)}`.", fix)
    elif finding := _dead(rule, policy):
        yield finding


def escape_of(rule: Rule, policy: Policy) -> str | None:
    """A command that this allow rule approves, that no restriction stops, and that runs whatever its caller likes."""
    if family(rule) != "bash" or rule.spec is None:
        return None
    alone = trial(policy, [rule])
    # Plain words before the first star must start whatever the rule allows, which spares the engine most trials.
    start = " ".join(re.split(r"[^\w ./-]", rule.spec)[0].split())
    for command in _escapes(rule.spec):
        if not command.startswith(start):
            continue
        input = {"command": command}
        verdict = alone.decide("Bash", input)
        if verdict.decision == "allow" and any(part.rule for part in verdict.parts):
            in_force = policy.fork(mode="bypassPermissions")
            if in_force.decide("Bash", input).decision == "allow":
                return command
    return None


def _escapes(spec: str) -> Iterator[str]:
    if spec.startswith("*"):
        yield "python3 -c CODE " + spec.replace("*", "").strip()
    words = spec.removesuffix(":*").split()
    for position, word in enumerate(words[:8]):
        program = word.rstrip("*")
        name = program if program == "." else re.sub(r"[\d.]{1,8}$", "", program.rpartition("/")[2])
        for arguments in _ESCAPES_OF.get(name, ()):
            # Further on, a word such as `node` may be a mere argument, as in `which node`.
            if position == 0 or _starts_programs(words[0]):
                yield " ".join([*words[:position], program, arguments])


def _starts_programs(word: str) -> bool:
    return "=" in word or word in ("env", "sudo", "timeout", "nice", "nohup", "time", "xargs", "cd", "source", "uv")


def _dead(rule: Rule, policy: Policy) -> Finding | None:
    if family(rule) == "bash" and (rule.spec or "").removesuffix(":*").partition(" ")[0] in _SHELL_KEYWORDS:
        message = "Loops and conditions are judged by the commands inside them, so a keyword needs no rule."
        return Finding("dead", "warning", rule, message, "Remove it.")
    if family(rule) not in ("bash", "read", "edit"):
        return None
    alone = trial(policy, [rule])
    verdict = None
    for input in witnesses(rule, policy):
        if (verdict := alone.decide(rule.tool, input)).decision == "allow":
            return None
    if verdict is None:
        return None
    message = f"It does not stop the prompt. {shown(verdict.reason.replace(ANY, 'x'))}"
    return Finding("dead", "warning", rule, message, "Remove it, or allow what the reason names.")
