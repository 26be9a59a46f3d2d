"""A small project on disk, and a one-line notation for rules."""

import os

from permissions import Policy, Source, parse_rule

FILES = """README.md .env .env.example src/app.py src/deep/util.py conf/.env secrets/key.txt db/migrations/1.sql
    package-lock.json scripts/check.sh vendor/lib/.git/HEAD bare/HEAD .git/HEAD .claude/settings.json
    ../home/private/a.txt ../home/.reins/api-key ../outside/note.txt ../outside/sub/a.txt"""
LINKS = {"alias": ".env", "hop": "alias", "src/out": "../../outside/sub", "dangling": "../outside/new.txt"}
BEHAVIORS = {"+": "allow", "?": "ask", "-": "deny"}


class Scene:
    def __init__(self, folder):
        self.root, self.home, self.outside = folder / "project", folder / "home", folder / "outside"
        self.root.mkdir(parents=True)
        for name in FILES.split():
            self.write(name, "text\n")
        for name, target in LINKS.items():
            (self.root / name).symlink_to(target)

    def write(self, name, text=""):
        path = self.root / os.path.normpath(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def fill(self, text):
        for name in ("root", "home", "outside"):
            text = text.replace(f"<{name}>", str(getattr(self, name)))
        return text

    def policy(self, rules="", **options):
        """Rules are separated by ` , `. Each starts with + (allow), ? (ask) or - (deny); @ names a mode."""
        items = [item for item in self.fill(rules).split(" , ") if item]
        mode = next((item[1:] for item in items if item[0] == "@"), "default")
        parsed = [parse_rule(item[1:], BEHAVIORS[item[0]], Source("project")) for item in items if item[0] != "@"]
        return Policy(parsed, root=self.root, home=self.home, state=self.home / ".reins", mode=mode, **options)

    def decide(self, rules, call, **options):
        """A call is a command, or a tool name and its input."""
        tool, input = ("Bash", {"command": call}) if isinstance(call, str) else call
        input = {key: self.fill(value) if isinstance(value, str) else value for key, value in input.items()}
        verdict = self.policy(rules).decide(tool, input, **options)
        assert "permission check failed" not in verdict.reason
        return verdict.decision


def table(text):
    """Rows of rules, command and verdict. `[rules]` heads a group, and each line is `verdict command`."""
    rows, rules = [], ""
    for line in filter(None, map(str.strip, text.split("\n"))):
        if line.startswith("["):
            rules = line[1:-1]
        else:
            verdict, command = line.split(None, 1)
            rows.append((rules, command.replace("⏎", "\n"), verdict))
    return rows
