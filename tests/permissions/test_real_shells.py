import shutil

import pytest

from tests.permissions.shell_grammar import Bench, Grammar


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_engine_sees_every_program_that_a_real_shell_runs(tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    bench, grammar = Bench(tmp_path, shell), Grammar(seed=7)
    assert bench.run("pa x 'y z'") == [["pa", "x", "y z"]]
    missed = {line: unseen for line in (grammar.line() for _ in range(400)) if (unseen := bench.unseen(line))}
    assert missed == {}
    assert bench.compared > 100
