import subprocess

import pytest

from permissions import Policy


@pytest.mark.parametrize(
    ("config", "decision"),
    [
        ("", "allow"),
        ("[core]\n\tfsmonitor = true\n\thooksPath = .husky/_\n\tpager = less", "allow"),
        ('[filter "lfs"]\n\tclean = git-lfs clean -- %f\n\tprocess = git-lfs filter-process', "allow"),
        ("[core]\n\tfsmonitor = ./watch.sh", "ask"),
        ("[core] FSMonitor=./watch.sh\r", "ask"),
        ('[diff "doc"]\n\ttextconv = ./to-text', "ask"),
        ('[filter "x"]\n\tclean = git-lfs clean -- %f; ./more', "ask"),
        ("[include]\n\tpath = ../shared.gitconfig", "ask"),
        ("[core]\n\thooksPath = hooks", "ask"),
    ],
)
def test_git_status_is_free_unless_the_repository_makes_it_run_a_program(project, home, config, decision):
    subprocess.run(["git", "init", "-q"], check=True)
    (project / "hooks").mkdir()
    (project / "hooks/post-index-change").touch()
    with (project / ".git/config").open("a") as file:
        file.write(f"{config}\n")
    assert Policy(root=project, home=home).decide("Bash", {"command": "git status"}).decision == decision
