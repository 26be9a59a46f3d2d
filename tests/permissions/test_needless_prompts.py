"""Harmless forms run unasked, and each has a near twin that must not."""

import pytest

from permissions import ShellProfile
from tests.permissions.scene import table

CASES = r"""
[]
allow od -c README.md; xxd -l 16 README.md; strings -n 8 README.md; base64 README.md; sha256sum README.md
ask   xxd README.md out
ask   xxd README.md -l
ask   xxd -r - out
ask   base64 -o out README.md
ask   strings @README.md
allow ps aux; ps -ef; ps -eo pid,etime,args --sort=-rss; ps -p 1 -o rss=; pgrep -fl node
allow lsof -nP -iTCP:80 -sTCP:LISTEN
ask   ps eww
ask   ps auxe
ask   ps -e -x
ask   ps -eo environ
ask   lsof -i @example.org
ask   hostname other
allow python3.12 --version; cargo --version; go version; go env GOOS; npm ls -g; bash -n scripts/check.sh
ask   node --version a.js
ask   python3 -v
ask   ./node --version
ask   go env -w GOFLAGS=a
ask   go list -toolexec=a .
ask   bash +n scripts/check.sh
allow git worktree list; git reflog -3; git shortlog -sn; git submodule status; git ls-remote origin
ask   git worktree add a
ask   git reflog expire --all
ask   git submodule foreach a
ask   git rev-list --output=a HEAD
ask   git symbolic-ref HEAD refs/heads/a
ask   git ls-remote --upload-pack=a origin
ask   git ls-remote https://example.org/a
allow gh issue list -L 5 --json title --jq '.[] | .title'; gh pr diff 1; gh api repos/a/b/pulls/1/comments
allow gh api repos/a/b/pulls?state=open -q .[0].title
ask   gh api 'repos/a/b/issues/1?_method=DELETE'
allow gh api graphql -f query='{ viewer { login } }'
ask   gh api graphql -f query='mutation { a }'
ask   gh api graphql -F query=@README.md
ask   gh api repos/a/b/issues -f title=a
ask   gh api repos/a/b/issues/1 -X DELETE
ask   gh api repos/a/b/issues/../../../../user/keys
ask   gh pr view 1 -R example.org/a/b
ask   gh pr view https://example.org/a/b/pull/1
ask   gh pr view 1 --json title --jq env.GH_TOKEN
ask   gh auth status -t
allow TITLE=$(git log -1 --format=%s); echo "$TITLE"; FILE=README.md; wc -l $FILE; PAGER=cat git log
ask   PATH=.; ls
ask   IFS=a; ls
ask   export GIT_PAGER=cat; GIT_PAGER=less; git log
ask   declare -x TITLE=a
allow git show "$(git rev-parse HEAD):README.md"; git log $(git merge-base main HEAD)..HEAD
allow git rev-list -3 HEAD | while read -r commit; do git show --stat $commit; done
allow n=$(grep -n a README.md | head -1 | cut -d: -f1); sed -n "$n,$((n + 5))p" README.md; awk "NR == $n" README.md
allow head -n $(wc -l < README.md) README.md; git log --since="$(date +%F)"; git grep -l a src/app.py | xargs wc -l
allow n=$(wc -l README.md | awk '{print $1}'); echo $((n + 1)); sed -n "$(rg -n a README.md | cut -d: -f1)p" README.md
allow fmt README.md; expr 1 + 2; ps -p $$; git cat-file -p HEAD:README.md; cat "$(realpath README.md)"
ask   git rev-list $(cat README.md)
ask   shuf -o a README.md
ask   git cat-file --textconv HEAD:README.md
ask   git diff $BASE_SHA
ask   npm config get //example.org/:_authToken
ask   git log $(git log -1 --format=%s)
ask   git log $(git log -1 '--format=%H -1')
ask   git log $(git rev-parse "$(cat README.md)")
ask   git log --grep $(git merge-base a b) --grep --output=a
ask   sed -n "$(grep -n -A1 a README.md | cut -d: -f1)p" README.md
ask   sed "s$(wc -l < README.md)a1b1e" README.md
ask   awk "$(ls)" README.md
ask   find . $(ls)
ask   pwd() { echo /etc; }; cat "$(pwd)/passwd"
[+Bash(export *) , +Bash(set *) , +Bash(source *)]
ask   export TITLE=a; TITLE=b
ask   set -a; TITLE=b
ask   source scripts/check.sh; TITLE=b
[-Read(.env*)]
ask   gh pr diff 1
ask   gh api repos/a/b/contents/.env
deny  git show "$(git rev-parse HEAD):.env"
[@bypassPermissions , -Read(.env*) , -Read(secrets/**) , -Read(*.pem) , -Read(~/private/**)]
allow cat "$(a)/client.go" "$dir/src/app.py" "/tmp/log.$$"; grep -r a "$(a)/lib/"; cat "$(a)/"*.go
allow log=$(mktemp); make > "$log"; tail "$log"; echo a >> "$GITHUB_STEP_SUMMARY"
allow cd "$(git rev-parse --show-toplevel)" && cat README.md; cat $(ls src/*.py); grep -l a src/*.py | xargs cat
allow git diff "$BASE_SHA"..HEAD; git log origin/$BRANCH
allow git rev-list --count $(a)..HEAD; git cat-file -p $(a)
ask   git diff $FILE
ask   BASE_SHA=$(a); git diff $BASE_SHA
deny  git cat-file -p HEAD:.env
deny  cat "$(realpath alias)"
allow t=$(mktemp -d); echo a > "$t/a.txt"
ask   t=$(mktemp -d); cat "$t/.env"
ask   export GOPATH='.env a'; cat $(go env GOPATH)/a.go
deny  cat "$(pwd)/.env"
deny  cat "$(dirname conf/a)/.env"
ask   cat "$(a)/.env.local"
ask   cat "$(a)/.ENV"
ask   cat "$(a)nv"
ask   cat "$(a).pem"
ask   cat "$(a)/key.txt"
ask   cat "$(a)/a.txt"
ask   cat "$(a)/alias"
ask   cat "$(a)/secrets/new"
ask   cat "$(a)/"*
ask   cat $(a)/client.go
ask   cat "$(a)/session.jsonl"
ask   grep -r a "$(a)/conf"
ask   grep -r a "$(a)/src/.."
ask   echo a > "$(a)/new.txt"
ask   cat "$(mktemp -d)/../a"
ask   GITHUB_OUTPUT=$(a); cat "$GITHUB_OUTPUT"
ask   cat $(git diff --name-only --cached)
ask   f=$(ls src/*.py); cd conf; cat $f
ask   cd src; touch 'a ..'; cat $(ls)
ask   git diff --no-index $(git branch --show-current) README.md
[@bypassPermissions , -Bash(git push *)]
allow "$VIRTUAL_ENV/bin/pytest" -q; find src -name '*.py' -exec sh -c 'wc -l {}' \;
allow code=$(curl -s -o /dev/null -w '%{http_code}' localhost); [ $code = 200 ]
deny  "$(a)/git" push
ask   $(a)/pytest
ask   "$PYTHON" -m pytest
ask   code=$(curl -s -w '%{http_code}' localhost); [ $code = 200 ]
ask   touch 'src/a;b.py'; ls src/*.py | xargs -I{} sh -c 'echo {}'
ask   cat README.md | xargs -I{} sh -c 'echo {}'
[@bypassPermissions , -Bash(./scripts/*)]
ask   "$(a)/check.sh"
[]
allow claude --version; ssh -V; gh api --help; gh pr create --help; go help mod tidy; go mod why -m a.org/b; pip check
allow sysctl -n hw.ncpu hw.memsize; mount; ulimit -n; kill -0 12; git tag -n9 v1 v2
ask   gh mine --help
ask   gh pr create --title --help
ask   make all --help
ask   sysctl vm.swappiness=0
ask   sysctl kern.procargs2
ask   mount -a
ask   ulimit -n 1
ask   kill -0 12 -9
ask   go mod tidy
ask   uv pip list
allow grep -c $'\xef\xbb\xbf' README.md; echo $'\303\251'
ask   awk "$(git branch --show-current)" README.md
ask   jq -n "$(git describe --tags)"
ask   ps $(git branch --show-current)
ask   git reflog $(git branch --show-current) --all
ask   gh repo view $(git branch --show-current)
ask   gh pr view 1 --json title --jq "$(git branch --show-current)"
allow gh run list --branch "$(git branch --show-current)" --json name --jq '.[0]'
allow git reflog show $(git branch --show-current)
ask   gh api repos/a/b/issues -XPOST
ask   gh api repos/a/b/issues -X GET -X POST
ask   gh api repos/a/b/issues --method=get --method=post
ask   gh api repos/a/b/issues --input README.md
ask   gh api repos/a/b/issues --input=-
ask   gh api repos/a/b/issues -Ftitle=a
ask   gh api repos/a/b/issues --field title=a
ask   gh api repos/a/b/issues --raw-field=title=a
ask   gh api repos/a/b/issues -iftitle=a
ask   gh api repos/a/b/issues -H 'X-HTTP-Method-Override: DELETE'
ask   gh api repos/a/b/issues --jq= -XPOST
ask   gh api repos/a/b/issues --jq '' -XPOST
ask   gh api repos/a/b/issues --jq {a,-XPOST}
ask   gh api repos/a/b/issues $M
ask   M='-X POST'; gh api repos/a/b/issues $M
ask   gh api repos/a/b/issues --jq $(cat README.md)
ask   gh api repos/a/b/issues --jq $(pgrep a) --jq -XPOST
ask   echo -XPOST | xargs gh api repos/a/b/issues
ask   gh api repos/a/b/issues --hostname example.org
ask   GH_HOST=example.org gh api repos/a/b/issues
ask   gh api https://example.org/repos/a/b
ask   gh api graphql -f query=$'\x6dutation{a}'
ask   gh api graphql -f query=mut"$(pgrep a)"ation{a}
ask   gh api graphql -f 'query=query{a}⏎mutation b{c}' -f operationName=b
ask   gh api graphql --input README.md
ask   gh api graphql -F query=@-
ask   gh api graphql -f query=a repos/a/b/issues
ask   gh api repos/a/b/issues graphql -f title=a
ask   gh api --jq graphql repos/a/b/issues -f title=a
ask   gh pr view 1 --web
[@acceptEdits]
ask   touch 'query=mutation{a}'; gh api graphql -f query=m*
ask   touch ./-1 ./-XDELETE; gh api repos/a/b --jq -*
ask   touch ./--pre=sh; rg a *.zz
ask   touch ./-delete; find . -d*
ask   touch 'BEGIN{system("id")}'; awk B* README.md
allow touch a.txt; ls *.txt; echo a > 'b c.txt'; cat README.md
[-Read(.env*)]
ask   gh api 'repos/a/b/commits/HEAD?a=/status'
ask   gh api repos/a/b/commits/fix/check-names
ask   gh api repos/a/{branch}
ask   gh api repos/a/b/readme
allow gh api repos/a/b/commits/HEAD/check-runs
allow gh api 'repos/{owner}/{repo}/commits/a/b/status?page=2' -q .a; gh api repos/:owner/:repo/pulls
[@bypassPermissions , -Read(café)]
deny  cat caf$'\xc3\xa9'
ask   cat caf$'\xc3'$'\xa9'
[@acceptEdits]
ask   touch eid; sed e* README.md
ask   while true; do rg a *.md; touch ./--pre=a.md; done
ask   cp -r src/. .; rg a *.md
allow mkdir out; cp src/*.py out; sed -i s/a/b/ *.md; jq '.[0]' *.json > out/a; ls src/*.py
allow grep -r a src --include=*.py > found.txt
"""


@pytest.mark.parametrize(("rules", "command", "verdict"), table(CASES))
def test_verdict(scene, rules, command, verdict):
    assert scene.decide(rules, command) == verdict


@pytest.mark.parametrize(
    ("file", "text", "command"),
    [
        (".yarnrc.yml", "yarnPath: a.js", "yarn --version"),
        ("rust-toolchain.toml", '[toolchain]\npath = "/a"', "cargo --version"),
        (".git/config", "[core]\nsshCommand = a", "git ls-remote origin"),
        (".git/refs/tags/--output=a", "", 'git log "$(git describe --tags)..HEAD"'),
        ("conf/--files0-from=a", "", "cd conf && wc -l $(ls)"),
        ("src/a;b;.py", "", "ls src/*.py | xargs -I{} sh -c 'echo {}'"),
    ],
)
def test_what_a_project_holds_can_bring_the_prompt_back(own_scene, file, text, command):
    assert own_scene.decide("", command) == "allow"
    own_scene.write(file, text)
    assert own_scene.decide("", command) == "ask"


def test_a_variable_that_the_start_up_files_export_asks(scene):
    assert scene.decide("", "TOOL=a; ls", shell=ShellProfile(exported=frozenset(["TOOL"]))) == "ask"


def test_a_file_that_left_the_index_is_still_protected(own_scene):
    own_scene.write(".gitignore", ".env*\nalias\nhop\n")
    rules = "@bypassPermissions , -Read(.env*)"
    assert own_scene.decide(rules, "git diff --name-only | xargs cat") == "allow"
    assert own_scene.decide(rules, "git diff --name-only HEAD~1 | xargs cat") == "ask"


@pytest.mark.parametrize("command", ["cat README.md | xargs sort", "cat README.md | xargs -I{} cp {} {}.bak"])
def test_reasons_name_supplied_files_in_words(scene, command):
    reason = scene.policy("-Read(.env)").decide("Bash", {"command": command}).reason
    assert "a name that another command supplies" in reason and "{}" not in reason


@pytest.mark.parametrize("command", ["cat README.md | xargs -I{} sh -c 'rm {}'", 'eval "rm $(a) > $(b)"'])
def test_an_unknown_word_of_an_inner_script_is_shown_as_an_ellipsis(scene, command):
    texts = [part.text for part in scene.policy().decide("Bash", {"command": command}).parts]
    assert "rm …" in texts and not any("\0" in text for text in texts)
