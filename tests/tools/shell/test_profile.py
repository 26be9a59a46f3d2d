import shutil

import pytest

from tools.shell.bash import Bash, BashInput
from tools.shell.profile import capture


@pytest.fixture(params=["bash", "zsh"])
def rc(request, workspace, home):
    workspace.env["SHELL"] = shutil.which(request.param) or pytest.skip(f"{request.param} is not installed")
    return home / f".{request.param}rc"


def test_aliases_and_functions_lead_to_each_other(rc, use):
    rc.write_text("""inner() { echo "<$1>"; }\nouter() { inner "$1"; }\nalias one="outer \\"it's\\"" ..=one\n""")
    assert use(Bash, command="..").text == "<it's>"


def test_the_rules_get_the_profile(rc, runner, workspace):
    rc.write_text("alias tidy='rm -f x'\nwipe() { rm -r y; }\n")
    profile = runner.run(Bash(workspace).access(BashInput("true"))).shell
    assert (f".{profile.kind}rc", profile.aliases["tidy"]) == (rc.name, "rm -f x")
    assert profile.functions["wipe"].split() == ["{", "rm", "-r", "y", "}"]


def test_a_function_named_at_run_time_is_found(rc, use):
    rc.write_text('run() { "step_$1" "$2"; }\nstep_a() { echo "a $1"; return 7; }\n')
    assert use(Bash, command="run a b").text == "Exit code 7\na b"
    assert use(Bash, command="absent").text.endswith("absent: command not found")


def test_functions_can_shadow_builtins(rc, use, workspace, project):
    rc.write_text('cd() { builtin cd "$@" && echo moved; }\nprintf() { :; }\nalias exit=ls\n')
    assert use(Bash, command="mkdir sub; printf x; cd sub").text == "moved"
    assert workspace.cwd == project / "sub"


@pytest.mark.parametrize(
    "awkward",
    [
        "case $- in *i*) ;; *) return ;; esac",
        "echo banner; printf 'a\\0b' >&2",
        "exec sh",
        "read -r answer",
        "trap : EXIT; IFS=x; set -u",
        "no-such-command; exec 3>/dev/null",
    ],
)
def test_an_awkward_start_up_file_does_no_harm(rc, use, awkward):
    rc.write_text(f"{awkward}\nalias hi='echo hello'\nbye() {{ echo bye; }}\n")
    assert use(Bash, command="hi; bye").text == "hello\nbye"


@pytest.mark.parametrize("ending", ["sleep 60", "exit", "if then ("])
def test_what_came_before_a_hang_or_an_exit_is_kept(rc, runner, workspace, ending):
    rc.write_text(f"alias hi='echo hello'\n{ending}\n")
    assert runner.run(capture(workspace.env, deadline=0.7)).aliases["hi"] == "echo hello"


def test_exported_keys_stay_behind(rc, use, home):
    for file in (rc, home / ".zshenv"):
        file.write_text("export ANTHROPIC_API_KEY=sample-key\nalias vars='env; set'\n")
    shown = use(Bash, command="vars").text
    assert "HOME=" in shown and "sample-key" not in shown


def test_history_is_left_alone(rc, use, home):
    (home / "history").write_text("one\ntwo\n")
    rc.write_text("HISTFILE=~/history SAVEHIST=1 HISTSIZE=1")
    use(Bash, command="true")
    assert (home / "history").read_text() == "one\ntwo\n"


def test_options_apply(rc, use):
    rc.write_text("set -o pipefail")
    assert use(Bash, command="false | true").is_error


def test_bash_functions_may_use_extended_globs(use, home):
    function = "f() ( shopt -s extglob; case $1 in +(a)) echo yes;; esac )"
    (home / ".profile").write_text(f"shopt -s extglob\n{function}\nshopt -u extglob\n")
    assert use(Bash, command="f aa; shopt -q extglob || echo off").text == "yes\noff"


@pytest.mark.skipif(not shutil.which("zsh"), reason="zsh is not installed")
@pytest.mark.parametrize("glob", ["*(e:'touch ran':)", "*(#qe:'touch ran':)"])
def test_zsh_runs_no_code_in_a_glob(use, workspace, home, project, glob):
    workspace.env["CLAUDE_CODE_SHELL"] = "zsh"
    (home / ".zshrc").write_text("setopt extendedglob")
    assert use(Bash, command=f"touch a; echo =ls; echo {glob}").text.split("\n")[0] == "=ls"
    assert not (project / "ran").exists()


def test_another_shell_gives_way_to_bash(runner, workspace):
    assert runner.run(capture(workspace.env | {"SHELL": "/bin/sh"})).kind == "bash"


def test_definitions_get_the_variables_that_they_name(rc, use, workspace):
    workspace.env["GIVEN"] = "inherited"
    rc.write_text("""
        PLAIN="it's
two"; export SHARED=out GIVEN=changed UNNAMED=no; list=("a b" "" c); none=(); STEP=2; NEXT=last
        inner() { printf '<%s>' "$PLAIN" "${list[@]}" "${#none[@]}" $((STEP + 1)) $GIVEN; $NEXT; }
        last() { printenv SHARED; }
        alias outer=inner
    """)
    assert (
        use(Bash, command="outer; env | grep -c -e PLAIN -e UNNAMED").text
        == "<it's\ntwo><a b><><c><0><3><inherited>out\n0"
    )
    assert use(Bash, command='declare -f >/dev/null; echo "[$PLAIN$SHARED]"').text == "[]"


def test_hidden_and_module_variables_of_zsh_come_along(use, workspace, home):
    workspace.env["SHELL"] = shutil.which("zsh") or pytest.skip("zsh is not installed")
    (home / ".zshrc").write_text(
        "zmodload zsh/datetime; typeset -AH to; to=('a b' 1 c '')\nf() { echo ${to[a b]} ${#to} ${#EPOCHSECONDS} }"
    )
    assert use(Bash, command="f").text == "1 2 10"


def test_no_function_brings_a_key_along(rc, use, workspace):
    workspace.env["CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"] = "1"
    rc.write_text("""
        MINE=sample-key; export ANTHROPIC_AUTH_TOKEN=$MINE OTHER=sk-ant-sample AWS_SESSION_TOKEN=cloud
        f() { echo "[$ANTHROPIC_AUTH_TOKEN$MINE$OTHER$AWS_SESSION_TOKEN]"; }
    """)
    assert use(Bash, command="f").text == "[]"


def test_a_function_named_at_run_time_never_runs_without_its_variables(rc, use, workspace):
    rc.write_text('OUT=a-value\nrun() { "step_$1"; }\nstep_a() { echo "in $(where)"; }\nwhere() { echo $OUT; }\n')
    assert use(Bash, command="run a").text == "in a-value"
    assert "needs variables" in use(Bash, command="$(echo step)_a").text
    assert "a-value" not in (workspace.journal.folder / "shell-functions").read_text()


def test_a_variable_does_not_change_what_the_rules_read(rc, use, project):
    rc.write_text("declare -i n=1; declare -r dir=old; CDPATH=/\nf() { echo $n $dir $CDPATH; }")
    assert use(Bash, command="f; n=1+1; dir=new; echo $n $dir").text == "1 old\n1+1 new"


def test_folders_from_start_up_files_come_last_on_the_path(rc, use, workspace, home):
    login = home / (".zprofile" if rc.name == ".zshrc" else ".bash_profile")
    login.write_text("PATH=/login:$PATH")
    rc.write_text('PATH="/my kit:.:bin::$PATH"')
    assert use(Bash, command='echo "$PATH"').text == f"{workspace.env['PATH']}:/my kit:/login"


def test_a_start_up_file_is_read_once(runner, workspace, home):
    (home / ".profile").write_text('if [ -n "$BASH_VERSION" ]; then\n  . "$HOME/.bashrc"\nfi')
    (home / ".bashrc").write_text("echo read >> ~/count")
    runner.run(capture(workspace.env))
    assert (home / "count").read_text() == "read\n"


def test_pipefail_from_a_start_up_file_hides_no_failure(rc, use):
    rc.write_text("set -o pipefail")
    assert use(Bash, command="(echo a; false) | grep a").is_error
