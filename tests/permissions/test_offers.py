"""What "don't ask again" saves is never more dangerous than the call that it was offered for."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from permissions import parse_rule

# A mild call, and a worse one that looks like it.
BASH = """
gh api user/keys => gh api user/keys -X DELETE
gh api graphql => gh api graphql -f query=mutation
gh pr view 1 --web => gh pr merge 1
gh auth status -a => gh auth status --show-token
curl -s localhost => curl -s localhost -T README.md
git push origin topic => git push origin topic --force
git branch topic => git branch topic -D main
git checkout topic => git checkout topic -- .
git reset => git reset --hard
git stash => git stash clear
git clean -n => git clean -fdx
git fetch => git fetch --upload-pack=evil .
git config user.name a => git config core.pager evil
git -C vendor reset --hard => git reset --hard
find . -fprint list => find . -fprint README.md
sed -f script README.md => sed -i d README.md
tar tf a.tar => tar xf a.tar
kubectl get pods => kubectl get secrets
kubectl get pods => kubectl get pods --kubeconfig=README.md
aws s3 ls => aws s3 ls --endpoint-url https://example.com
systemctl status a => systemctl status -H example.com a
kubectl rollout status a => kubectl rollout undo a
docker run alpine => docker run -v /:/host alpine
docker compose down => docker compose down -v
docker system df => docker system prune
aws s3 ls => aws s3 rm s3://a
aws s3 sync a s3://a => aws s3 sync a s3://a --delete
gcloud compute instances list => gcloud compute instances delete a
terraform state list => terraform state rm a
psql -c 'select 1' => psql -c 'drop table a'
echo 'select 1' | psql => echo 'drop table a' | psql
python3 < src/app.py => echo evil | python3
Python3 src/app.py => Python3 -c evil
npm install => npm install evil
npm run migrate up => npm run migrate down
make test => make test deploy
go vet ./... => go vet -vettool=evil ./...
cargo fmt --check => cargo fmt
./deploy.sh staging => ./deploy.sh production
ps -u bob => ps eww
python -m pytest a => python -m pip install a
kill 123 => kill -9 -1
open README.md => open -a Terminal scripts/check.sh
defaults read a => defaults write a b c
cd vendor && rm -r src => rm -r src
ls ~ => cat ~/private/a.txt
cd ~ => cat ~/private/a.txt
mkdir -p ~ => touch ~/private/a.txt
mystery status => mystery status --reset
"""
POWERSHELL = """
gh api user/keys => gh api user/keys -X DELETE
New-Item a.txt => New-Item README.md -Force
Stop-Service a -WhatIf => Stop-Service a
Get-Process a | Stop-Process => Get-Process | Stop-Process
Get-ChildItem ~ => Get-Content ~/private/a.txt
"""
PAIRS = [
    (tool, *line.split(" => "))
    for tool, text in (("Bash", BASH), ("PowerShell", POWERSHELL))
    for line in text.strip().split("\n")
]


def after_saving(scene, tool, input):
    policy = scene.policy()
    assert policy.decide(tool, input).decision == "ask"
    policy.set_rules(parse_rule(text, "allow") for text in policy.rules_to_save(tool, input))
    return policy


@pytest.mark.parametrize(("tool", "mild", "worse"), PAIRS)
def test_the_worse_call_still_asks(scene, tool, mild, worse):
    assert after_saving(scene, tool, {"command": mild}).decide(tool, {"command": worse}).decision == "ask"


@given(
    pair=st.sampled_from([pair for pair in PAIRS if pair[0] == "Bash"]),
    prefix=st.sampled_from(["", "CI=1 ", "A=1 ", "timeout 5 ", "sudo ", "caffeinate ", "true && "]),
    extra=st.lists(st.sampled_from(["-v", "--json", "a", "'b c'", "'*'", "'a:*'", "x=1"]), max_size=3),
)
def test_so_it_does_with_any_wrapper_and_further_words(scene, pair, prefix, extra):
    assume(not (extra and pair[2].endswith("| python3")))  # A further word is its script, and the input only data.
    assume(not (prefix and pair[1].startswith("cd ")))  # Behind a wrapper, `cd` moves nothing.
    mild, worse = (" ".join([prefix + command, *extra]) for command in pair[1:])
    policy = scene.policy()
    if policy.decide("Bash", {"command": worse}).decision == "ask":
        policy.set_rules(parse_rule(text, "allow") for text in policy.rules_to_save("Bash", {"command": mild}))
        assert policy.decide("Bash", {"command": worse}).decision == "ask"


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        ("gh api user/keys", "gh api user/keys"),
        ("gh pr view 12 --web", "gh pr view *"),
        ("kubectl get pods -n a", "kubectl get pods -n a"),
        ("aws ec2 describe-instances --output json", "aws ec2 describe-instances --output json"),
        ("python -m pytest tests/a.py -q", "python -m pytest *"),
        ("uv run python3 -m unittest a", "uv run python3 -m unittest *"),
        (".venv/bin/mypy src", ".venv/bin/mypy *"),
        ("npx vitest run a", "npx vitest *"),
        ("python -m pip list", "python -m pip list"),
        ("uv run --with a pytest", "uv run --with a pytest"),
        ("pnpm test:unit a", "pnpm test:unit *"),
        ("git diff $BASE", "git diff *"),
        ("cat README.md | python3 -m json.tool", "python3 -m json.tool"),
        ("ls <outside>", "ls <outside>"),
    ],
)
def test_what_is_offered(scene, command, saved):
    assert scene.policy().rules_to_save("Bash", {"command": scene.fill(command)}) == [scene.fill(f"Bash({saved})")]


def test_a_listing_by_glob_opens_no_file(scene):
    listing = {"pattern": "*", "path": str(scene.home)}
    policy = after_saving(scene, "Glob", listing)
    assert policy.decide("Glob", listing).decision == "allow"
    assert policy.decide("Read", {"file_path": "~/private/a.txt"}).decision == "ask"
