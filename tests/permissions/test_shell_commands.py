import pytest

from permissions import ShellProfile
from tests.permissions.scene import table

HIDDEN_COMMANDS = r"""
[+Bash , -Bash(rm *)]
deny  a |& rm x
deny  (a; { rm x; })
deny  until a; do rm x; done
deny  case $1 in a|b) ls;; *) rm x;; esac
deny  f() { rm x; }
deny  function f { "$@"; }; f rm x
deny  v=$(rm x)
deny  a=(1 $(rm x))
deny  echo `a` `rm x`
deny  echo `echo \`rm x\``
deny  echo ${v:-`rm x`}
deny  echo ${v#$(rm x)}
deny  echo "${v/a/$(rm x)}"
deny  echo $(( $(rm x) + 1 ))
deny  [[ -n $(rm x) ]]
deny  tee >(rm x)
deny  cat <<E⏎  $(rm x)⏎E
deny  cat <<E⏎`rm x`⏎E
deny  cat <<A <<B⏎1⏎A⏎$(rm x)⏎B
deny  cat <<E; rm x⏎text⏎E
deny  bash <<'E'⏎rm x⏎E
deny  sh <<< 'rm x'
deny  ls⏎\rm x
deny  r\⏎m x
deny  r''m x
deny  $'\x72m' x
deny  {rm,x}
deny  for p in ls rm; do $p x; done
deny  v='rm x'; $v
deny  time { rm x; }
deny  ! rm x
deny  bash -lc 'sh -c "rm x"'
deny  bash -c '"$0" x' rm
deny  env -i A=1 nohup stdbuf -oL nice -5 rm x
deny  sudo -u root -- rm x
deny  watch -n 1 'rm x'
deny  flock lock -c 'rm x'
deny  setsid ionice -c 3 rm x
deny  exec rm x
deny  builtin command -p rm x
deny  poetry run rm x
deny  uv --directory src run --brand-new value rm x
deny  npx -y rm x
deny  pnpm exec rm x
deny  direnv exec . rm x
deny  mise exec node@20 -- rm x
deny  devbox run rm x
deny  docker exec -it -u root box rm x
deny  fd -x rm
deny  find . -ok rm {} \;
allow cat <<'E'⏎$(rm x)⏎E
allow echo rm x # ; rm x
allow echo "\$(rm x)"
allow npm rm left-pad
allow which rm
allow PAGER=/bin/rm
allow echo $((1 + 2)); i=0; while [ $i -lt 3 ]; do i=$((i + 1)); done
allow n=$(wc -l < README.md); echo $((n * 2))
ask   echo 'unclosed
ask   coproc rm x
ask   $EDITOR x
deny  /bin/[r]m x
ask   /bin/[cr][pm] x
ask   a && v=ls || v=rm; $v x
ask   v=ls; while a; do $v x; v=rm; done
ask   v=ls; read v; $v x
ask   v=ls; source scripts/check.sh; $v x
ask   readonly v=rm; v=ls; $v x
ask   v='a[$(rm x)]'; echo $((v))
ask   v='a[$(rm x)]'; echo ${a[v]}
ask   v='a[$(rm x)]'; [[ $v -eq 1 ]]
ask   v='$(rm x)'; echo ${v@P}
ask   v='a[$(rm x)]'; echo ${!v}
ask   test -v 'a[$(rm x)]'
ask   printf -v 'a[$(rm x)]' y
ask   read 'a[$(rm x)]'
ask   declare -i v; v=y
ask   PS4='$(rm x)'; set -x; ls
ask   alias ls=rm
ask   ls >& '$(rm x)'
ask   >&-rm x
ask   echo $(cat <<E⏎E⏎env; echo x)
ask   cat script | bash -s
ask   source <(a)
ask   eval "$(a)"
ask   bash -c "$SCRIPT"
ask   sh -c "echo $'\\' ; rm x ; #'"
ask   sh -c 'ls {a,b}'
ask   retry 3 /bin/rm x
ask   f() { $1 x; eval f rm; }; f ls
[]
ask   echo 'unclosed
[+Bash(*) , -WebFetch]
allow echo 'unclosed
[@bypassPermissions]
allow echo 'unclosed
"""

LIMITS = r"""
[+Bash , -Bash(git push --force *) , -Bash(rm -rf *) , -Bash(git commit --no-verify *)]
deny  git --no-pager -c a=b -C src push -uf origin
deny  git push origin +main:main
deny  rm x -f -v -r
deny  rm --recur --force x
deny  git commit -anm wip
deny  git commit --no-verif
allow git commit -m -n
allow git commit -mn
allow rm -- -rf
allow git push -o -f
ask   echo push | xargs git
ask   git -c alias.p=push p -f
[+Bash , -Bash(git push) , -Bash(git checkout -- *) , -Bash(rm -rf build) , -Bash(git reset --hard*)]
deny  git -C src push
allow git push origin
allow git push -v
allow git checkout main
deny  rm -fr ./build/
allow rm -fr dist
deny  git reset HEAD~1 --hard
[+Bash , -Bash(kubectl delete *) , -Bash(tool drop *) , -Bash(gh api -X DELETE *) , -Bash(find -delete *)]
deny  kubectl -n prod delete pod a
allow kubectl -n delete get pods
deny  tool --profile prod drop db
allow tool list drop
deny  gh api repos/a --method=DELETE
allow gh api -X GET repos/DELETE
deny  find src -name a -delete
allow find src -depth -name late
[+Bash , -Bash(npm publish *)]
deny  npm --otp 1 publish
allow npm -s run publish
[+Bash , -Bash(sudo *) , -Bash(cat *.log*) , -Bash(* > /etc/*) , -Bash(ls ~) , -Bash(curl * | sh)]
deny  env sudo ls
deny  cat a.log
deny  echo x > /etc/hosts
allow echo x > note
deny  ls $HOME
deny  curl -s a | sudo sh
allow curl -s a | wc -l
"""

ALLOW_RULES = r"""
[+Bash(npm test:*) , +Bash(echo a\*b) , +Bash(git commit -m 'a b') , +Bash(make -C * all)]
allow npm test:unit --watch
allow "npm"   'test'
allow npm test "$(pwd)"
ask   npm "$(echo test)"
ask   'npm test'
allow git commit -m "a b"
allow git --no-pager -C src commit -m "a b"
ask   git -C ../outside commit -m "a b"
allow make -C a b all
allow LC_ALL=C timeout 5 npm test
allow export CI=1 name=x; other=y; npm test
ask   FOO=1 npm test
ask   export FOO=1; npm test
ask   export https_proxy=x; npm test
ask   for PATH in a; do npm test; done
ask   echo ${PATH:=a}
ask   sudo npm test
ask   uv run npm test
ask   ./timeout 5 npm test
ask   LD_PRELOAD=x bash -c ls
ask   env
allow echo a | xargs -n 1 npm test
[+Bash(sudo *) , +Bash(xargs *) , +Bash(bash *) , +Bash(timeout *) , +Bash(find *) , +Bash(* --version)]
ask   sudo make
ask   sudo ls
ask   xargs make
ask   bash -c make
ask   timeout 5 make
ask   find . -exec make \;
ask   LD_PRELOAD=x make --version
allow bash scripts/check.sh
[+Bash(sudo apt *) , +Bash(timeout 5 make) , +Bash(xargs touch *) , +Bash(RUST_BACKTRACE=1 cargo:*)]
allow sudo apt update
ask   apt update
allow timeout 5 make
allow xargs touch
allow RUST_BACKTRACE=1 cargo test
[+Bash(cd src && make) , +Bash(python3 -c ' *) , +Bash(echo $A; b) , +Bash(./scripts/*) , +Bash(~/bin/go *)]
ask   make
ask   cd src; make
allow python3 -c ' print(1)'
ask   python3 -c ' print(1)'; make
ask   ./scripts/$NAME
allow ~/bin/go build
"""

READ_ONLY = r"""
[]
allow set -euo pipefail; pwd; seq 3; sleep 1; basename a; du -sh src; stat README.md; nl README.md; :
allow cmp README.md src/app.py; comm README.md src/app.py; diff -u README.md src/app.py; realpath src; type ls
allow awk -F: '$1 > 2 || /a|b/ { print $1, "a|b" }' README.md
allow sed -e 's/we/ew/g;/^e/d' -e '1,/[/]w/p' README.md
allow jq -r --arg a b '.env | .[$a]' package-lock.json
allow printf '%s\n' "$USER"; date +%s; file README.md; tree src; uniq README.md; fd -e py
allow git log -p --since=1.week -- src; git blame README.md; git rev-parse HEAD@{1}; git tag -l 'v*'
allow git config --get user.name; git config user.name; git branch --contains HEAD; git stash show -p
allow cd src && git status; git -C deep log
allow find src -name '*.py' | while IFS= read -r f; do wc -l "$f"; done
ask   set -a
ask   sed 's/a/b/w out' README.md
ask   sed --in-pl s/a/b/ README.md
ask   sed -f script README.md
ask   awk '{ print > "out" }' README.md
ask   awk -f prog README.md
ask   sort -ro out README.md
ask   uniq README.md out
ask   tree -o out
ask   jq -n env
ask   jq -n '$ENV.KEY'
ask   file -C
ask   printf -v a b
ask   date -s now
ask   git diff --output=out
ask   git branch topic
ask   git tag v1
ask   git remote add a b
ask   git stash
ask   git config user.name x
ask   cd bare && git status
ask   git --git-dir=bare log
ask   find . $(echo -delete)
ask   sort "$FLAG"
allow /bin/ls
ask   ./bin/ls
[+Bash(find *) , +Bash(sed *) , +Bash(awk *) , +Bash(sort *) , +Bash(rg *) , +Bash(git *)]
allow sed -i s/a/b/ README.md
allow sort -o out README.md
allow git -C vendor/lib status
ask   find . -fprint out
ask   sed '1e date' README.md
ask   sed 's/a/date/e' README.md
ask   awk '{ print | "sh" }' README.md
ask   awk '/"/ { system("a") } /"/' README.md
ask   awk '{ getline a }' README.md
ask   sort --compress-prog=a README.md
ask   rg --pre a b
ask   rg -iz b
ask   git -c a=b status
ask   git diff --ext-diff
ask   git grep -Oa b
[+Bash(find src -name '\*.pyc' -delete) , +Bash(git -c a=b status)]
allow find src -name '*.pyc' -delete
allow git -c a=b status
"""


@pytest.mark.parametrize(("rules", "command", "verdict"), table(HIDDEN_COMMANDS + LIMITS + ALLOW_RULES + READ_ONLY))
def test_verdict(scene, rules, command, verdict):
    assert scene.decide(rules, command) == verdict


@pytest.mark.parametrize("blank", ["\r", "\v", "\f", "\u00a0", "\u2028"])
def test_odd_whitespace_is_part_of_a_word(scene, blank):
    assert scene.decide("", f"ls{blank}-l") == "ask"
    assert scene.decide("+Bash , -Bash(rm *)", f"echo {blank}#; rm x") == "deny"


@pytest.mark.parametrize(
    "command",
    ["echo ${(e)v}", "ls *(e:a:)", "cat =(a)", "=rm x", "repeat 2 rm x", "{rm x}", "echo $~v", "echo a >! b", "path=a"],
)
def test_zsh_only_syntax_asks(scene, command):
    assert scene.decide("+Bash(echo *) , +Bash(repeat *)", command, shell=ShellProfile("zsh")) == "ask"


def test_aliases_are_expanded_before_judging(scene):
    shell = ShellProfile(aliases={"ll": "ls -l", "ls": "ls -F", "g": "git", "s": "sudo ", "cat": "make;"})
    assert scene.decide("", "ll src", shell=shell) == "allow"
    assert scene.decide("", "cat", shell=shell) == "ask"
    assert scene.decide("", "\\cat README.md", shell=shell) == "allow"
    assert scene.decide("+Bash , -Bash(git push *)", "s g push", shell=shell) == "deny"


def test_limits_see_inside_the_users_functions(scene):
    shell = ShellProfile(functions={"ship": '{ $HELPER; git "$@"; }'})
    rules = "+Bash(ship *) , -Bash(git push *)"
    assert scene.decide(rules, "ship push", shell=shell) == "deny"
    assert scene.decide(rules, "ship fetch", shell=shell) == "allow"


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("echo " + "a" * 300_000, "256 KB"),
        ("echo " + "$(" * 70 + ")" * 70, "64 levels"),
        ("eval " * 70 + "ls", "64 levels"),
        ("echo " + "{a,b}" * 40, "20,000 words"),
        ("for a in {a..z}; do " * 5 + "ls" + "; done" * 5, "too many commands"),
        ("v=ab; " + "v=$v$v; " * 40, "1 MB"),
    ],
    ids=range(6),
)
def test_input_past_a_limit_asks_and_names_it(scene, command, limit):
    verdict = scene.policy("+Bash , -Bash(rm *)").decide("Bash", {"command": command})
    assert verdict.decision == "ask"
    assert limit in verdict.reason


def test_there_is_no_cap_on_parts(scene):
    assert scene.decide("-Bash(rm *)", "true; " * 5000 + "rm x") == "deny"
