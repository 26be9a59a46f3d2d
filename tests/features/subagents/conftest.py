import json

import pytest

from tests.features.subagents.stage import Stage, git


@pytest.fixture
def stage(api):
    return Stage(api)


@pytest.fixture
def put(project):
    """`put("a/b.txt", text)` writes a file in the project, or with `under` somewhere else."""

    def put(name, content, under=project):
        (path := under / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return put


@pytest.fixture
def define(put, project):
    def define(name, fields="", prompt="Be thorough.", under=project):
        text = f"---\nname: {name}\ndescription: Does {name} jobs\n{fields}\n---\n{prompt}\n"
        return put(f".claude/agents/{name}.md", text, under)

    return define


@pytest.fixture
def repository(project, put):
    put("a.txt", "committed\n")
    put("config/secret.txt", "hunter2\n")
    put(".gitignore", "*.log\n")
    git(project, "init", "-q", "-b", "main")
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")
    return project
