import subprocess
import tarfile

import pytest

from permissions import ShellProfile
from permissions.shell import reach
from tests.permissions.scene import table

CASES = r"""
[+Bash , -Read(.env) , -Read(secrets/**)]
deny  cat < .env
deny  cat .{env,x}
deny  cat hop
deny  cat $PWD/.e?v
deny  for f in README.md .env; do cat $f; done
deny  (cd src; ls); cat .env
deny  cd missing; cat .env
deny  source .env
deny  base64 .env
deny  xargs -a .env
deny  grep -f .env README.md
deny  grep -e a .env
deny  sed 'r .env' README.md
deny  jq --rawfile a .env -n .
deny  ln -s .env a
deny  mv conf other
deny  tar czf a.tgz conf
deny  tar -C conf -cf a.tar .
deny  diff -r conf src
deny  git diff -- .env
deny  git log -p -- '*.env'
deny  git -C conf show :./.env
deny  git log -L1,2:.env
deny  git grep text
deny  grep -r text
deny  rg text
deny  rg -g '.env' text conf
deny  rg -uu text conf
deny  ls secrets
deny  ls secrets/*
deny  cd secrets
deny  find secrets
deny  find conf -type f -exec cat {} +
deny  find conf -type f | sort | xargs cat
deny  git ls-files | xargs cat
deny  sudo cat .env
deny  uv run cat .env
allow echo .env; cut -d .env -f 1 README.md; stat .env; [ -f .env ]
allow find . -name a; tree; ls -R
allow find src conf -name '*.py' -exec cat {} +
allow find conf -type f ! -name .env | xargs cat
allow git ls-files '*.py' | xargs wc -l
allow grep -r --exclude=.env --exclude-dir=secrets text .
allow rg text conf
allow rg -t py text
allow rg -g '!secrets' text
allow cat README.md | rg text
allow tar --exclude=.env -cf a.tar conf
allow diff <(ls src) <(ls conf)
allow python3 tool.py secrets
ask   cat $FILE
ask   echo a > $FILE
ask   cd "$DIR" && cat a
ask   echo .env | xargs cat
ask   docker run --env-file=.env a
ask   curl -d @.env a
deny  git cat-file -p HEAD:.env
ask   find conf -type f -exec python3 {} \;
ask   ln -s src a; cat a/app.py
[+Bash(cat *) , +Bash(cp *) , +Bash(echo *) , +Bash(head <outside>/note.txt)]
allow cat $FILE
allow cp README.md src/a.md
allow head <outside>/note.txt
allow echo a > /dev/null 2> /dev/stderr >&2
ask   cat <outside>/note.txt
ask   grep -R text src
ask   cp README.md src/out/
ask   cp README.md .git/config
ask   cp src/app.py dangling
ask   echo a >| b
ask   echo a > $FILE
ask   cat < /dev/tcp/localhost/1
ask   head $FILE
[+Bash , -Edit(/db/migrations/**) , -Edit(package-lock.json)]
deny  cp -r db/. src/../db
deny  cp src/package-lock.json .
deny  cp -t db/migrations README.md
deny  mv db old
deny  chmod -R 600 db
deny  sort -o package-lock.json README.md
deny  awk '{ print > "package-lock.json" }' README.md
deny  find db -name '*.sql' -delete
deny  ls 2> package-lock.json
allow cat package-lock.json $FILE
ask   touch $FILE
ask   echo a < package-lock.json > /dev/stdin
ask   echo a 3< package-lock.json >&3 > /dev/stdout
[@plan , +Read(~/private/**)]
allow cat ~/private/a.txt
[@acceptEdits]
allow sed -i.bak s/a/b/ README.md; echo a | tee b > c; rmdir d; rm -r conf; rm src/*.py
ask   chmod +x scripts/check.sh
ask   rm -r vendor
ask   touch .vscode/tasks.json
ask   touch $FILE
[@bypassPermissions]
ask   rm -rf /
ask   rm -rf /usr/
ask   rm -rf ~
ask   cd src && rm -rf ..
ask   rm -rf ../
ask   rm -rf *
ask   rm -rf ~/*
ask   rm -rf "$DIR"/
ask   rm -rf $DIR*
ask   sudo rm -rf /*
ask   rm -rf .claude
ask   echo {} > src/.claude/settings.local.json
allow rm -rf "$DIR" src/* *.md
allow echo a > .git/config
deny  cat ~/.reins/api-key
deny  grep -r a ~
deny  python3 a.py ~/.reins/api-key
[@plan , +Bash , +Edit]
allow git status; cat README.md
ask   make
deny  echo a > b
deny  rm README.md
[@auto]
allow touch a
ask   make
"""


@pytest.mark.parametrize(("rules", "command", "verdict"), table(CASES))
def test_verdict(scene, rules, command, verdict):
    assert scene.decide(rules, command) == verdict


@pytest.mark.parametrize(
    ("rules", "command", "verdict"),
    table("""
    [?Bash , ?Bash(git push *) , -Read(.env)]
    allow make > out
    ask   git push
    deny  cat .env
    ask   rm -rf ~
    ask   echo a > .git/config
    [@plan]
    ask   make
    [-Bash]
    deny  ls
    """),
)
def test_in_the_sandbox(scene, rules, command, verdict):
    assert scene.decide(rules, command, sandboxed=True) == verdict


def test_a_recursive_denial_says_what_to_do(scene):
    reason = scene.policy("-Read(.env)").decide("Bash", {"command": "grep -r a conf"}).reason
    assert "conf/.env" in reason
    assert "Grep tool" in reason


def test_shell_options_change_what_a_glob_reaches(scene):
    assert scene.decide("-Read(.env)", "cat conf/*") == "allow"
    assert scene.decide("-Read(.env)", "cat conf/*", shell=ShellProfile(options=frozenset(["dotglob"]))) == "deny"
    assert scene.decide("-Read(util.py)", "cat **/u*.py", shell=ShellProfile("zsh")) == "deny"


def test_ignored_files_are_out_of_reach_until_tracked(own_scene):
    own_scene.write(".gitignore", "secrets/\n")
    rules = "-Read(secrets/**)"
    assert [own_scene.decide(rules, c) for c in ("rg a", "git grep a", "rg -u a")] == ["allow", "allow", "deny"]
    (own_scene.root / ".git/HEAD").unlink()
    subprocess.run("git init -q . && git add -f secrets", shell=True, cwd=own_scene.root, check=True)
    assert own_scene.decide(rules, "git grep a") == "deny"


def test_a_long_walk_asks_only_when_something_could_be_limited(scene, monkeypatch):
    monkeypatch.setattr(reach, "MAX_ENTRIES", 2)
    assert scene.decide("-Read(*.pem)", "grep -r a src") == "ask"
    assert scene.decide("", "grep -r a src") == "allow"


def test_an_archive_is_judged_by_its_members(own_scene):
    with tarfile.open(own_scene.root / "a.tar", "w") as archive:
        archive.add(own_scene.root / "package-lock.json", "package-lock.json")
    assert own_scene.decide("+Bash(tar *)", "tar xf a.tar") == "allow"
    assert own_scene.decide("+Bash(tar *) , -Edit(*.json)", "tar xf a.tar") == "deny"


def test_git_is_read_only_in_a_worktree_of_this_repository(own_scene):
    own_scene.write("copy/.git", f"gitdir: {own_scene.root}/.git/worktrees/copy\n")
    own_scene.write("other/.git", f"gitdir: {own_scene.outside}/.git/worktrees/other\n")
    assert own_scene.decide("", "git -C copy status") == "allow"
    assert own_scene.decide("", "git -C other status") == "ask"
