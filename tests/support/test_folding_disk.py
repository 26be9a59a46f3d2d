import os
import subprocess


def test_any_spelling_finds_the_file_and_the_first_one_is_kept(folding_disk):
    (folding_disk / "Caf\u00e9.md").write_text("one")
    (folding_disk / "CAFE\u0301.MD").write_text("three")
    assert os.listdir(folding_disk) == ["Caf\u00e9.md"]
    assert (folding_disk / "Caf\u00e9.md").read_text() == "three"
    assert (folding_disk / "caf\u00e9.md").samefile(folding_disk / "CAF\u00c9.md")


def test_a_rename_can_change_only_the_case(folding_disk):
    (folding_disk / "components").mkdir()
    (folding_disk / "components/a.js").write_text("a")
    (folding_disk / "components").rename(folding_disk / "Components")
    assert os.listdir(folding_disk) == ["Components"]
    assert (folding_disk / "COMPONENTS/A.js").read_text() == "a"


def test_git_works_there_and_notices_the_folding(folding_disk):
    script = "git init -q && echo a > a && ln -s a b && git add . && git commit -qm a && git status -s"
    done = subprocess.run(f"{script} && git config core.ignorecase", shell=True, cwd=folding_disk, capture_output=True)
    assert (done.stdout, done.stderr) == (b"true\n", b"")
