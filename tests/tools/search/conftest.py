import subprocess

import pytest

from permissions import parse_rule


@pytest.fixture
def tree(project):
    """Fill the project, which is a git repository, from a map of names to content."""
    subprocess.run(["git", "init", "-q", "--template="], cwd=project, check=True)

    def tree(files):
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text, errors="surrogateescape")

    return tree


@pytest.fixture
def limit(workspace):
    return lambda rule, behavior="deny": workspace.policy.set_rules([parse_rule(rule, behavior)])
