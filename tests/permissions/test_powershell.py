import base64
from pathlib import Path

import pytest

from permissions.powershell.walker import as_bash, exit_one_is_normal, is_read_only
from tests.permissions.scene import Scene, table

ENCODED = base64.b64encode("Remove-Item a".encode("utf-16-le")).decode()
SCRIPTS = rf"""
[]
allow Get-ChildItem -Recurse src | Where-Object {{ $_.Length -gt 1kb }} | Sort-Object Name | Select-Object -First 3
allow gc README.md -TotalCount 2; git log --format=%h -n 3 -- src 2>$null
allow $n = (gci).Count; if ($n -gt 1) {{ "many: $n" }} else {{ Write-Host few }}
allow foreach ($f in gci) {{ $f.Name.ToUpper() }}
allow cd src; gc app.py
allow $env:CI = '1'; ls
allow gci -r -Filter *.py | sls text
allow gc README.md | sls text | % {{ $_.Line }}
ask   gc <outside>/note.txt
ask   gc ..\outside\note.txt
ask   gc src/out/a.txt
ask   gc ~/private/a.txt
ask   gc $HOME/private/a.txt
ask   gc $name
ask   cd ..; gc outside/note.txt
ask   '/etc/passwd' | gc
ask   echo a >>f
ask   'a' > f
ask   ni a
ask   gci | % Delete
ask   gci | % {{ $_.Delete() }}
ask   (gi a).Replace('b', 'c')
ask   (gi a).IsReadOnly = $true
ask   [IO.StreamWriter]'a'
ask   'a' -as 'IO.StreamWriter'
ask   $env:PATH = '.'; ls
ask   $PSDefaultParameterValues = @{{}}; gci
ask   echo 1 -ov PSDefaultParameterValues
ask   ${{/tmp/a}} = 1
ask   gc function:help
ask   Join-Path <outside> * -Resolve
ask   echo a>b; e#>f
ask   echo $x=0
ask   echo :a`;b
ask   echo -- -a:b
ask   catch {{ gci }}
allow try {{ gci }}⏎catch [IO.IOException] {{ 1 }} finally {{ .{{ 2 }} }}
ask   echo "$(make)"
ask   ./scripts/check.sh
ask   #requires -Modules x⏎gci
ask   gci “a”
deny  gc ~/.reins/api-key
[+PowerShell(Get-Process *) , +PowerShell(npm test:*) , +PowerShell(git branch -d *) , +PowerShell(iex *) , +Bash(make)]
allow GPS -Name a | select Id
allow npm test -- --watch=false && git branch -d old
allow & 'npm' test
ask   git branch -D old
ask   make
ask   npm test; make
ask   npm test (make)
ask   npm test > log
ask   iex $code
ask   npm test --% ; make
[+PowerShell(ri *) , +PowerShell(Write-Thing "a b")]
allow Remove-Item src/app.py
allow rm src/app.py
allow write-thing 'A B'
ask   Remove-Item <outside>/note.txt
ask   Remove-Item .git/HEAD
ask   Remove-Item -Recurse ~
ask   Remove-Item *
ask   Remove-Item @all
[@acceptEdits]
allow Set-Content a.txt hello; 'x' | Out-File b.txt; Copy-Item a.txt src; 1 > c.txt
allow New-Item -ItemType Directory new
ask   Copy-Item README.md <outside>
ask   ri src -r; cd src; gc ../note.txt
ask   ni -Type SymbolicLink l -Target README.md
ask   ni alias:ls -Value make
ask   ni env:PATH -Value . -Force
ask   ni -Path . -Name ../outside/b
ask   Set-Content .claude/settings.json 1
[@plan]
deny  Set-Content a 1
allow gci
[@bypassPermissions , -PowerShell(Remove-Item *) , -PowerShell(git push --force *)]
allow make; gci; echo 'Remove-Item a' # ri a
deny  REMOVE-ITEM a
deny  rm a
deny  /bin/rm a
deny  r`i a
deny  & 'del' a
deny  . ri a
deny  Microsoft.PowerShell.Management\Remove-Item a
deny  gci | % {{ ri $_ }}
deny  echo "a $(ri a)"
deny  $b = {{ ri a }}
deny  @{{ k = ri a }}
deny  gci⏎| ri
deny  function f {{ ri a }}
deny  switch (1) {{ 1 {{ ri a }} }}
deny  iex 'ri a'
deny  pwsh -c 'ri a'
deny  pwsh -enc {ENCODED}
deny  Start-Process rm -ArgumentList a
deny  sudo rm a
deny  bash -c 'rm a'
deny  git -C src push origin -f
ask   & $name a
ask   & (gcm r?) a
ask   iex $code
ask   'ri a' | iex
ask   sal x ri; x a
ask   [IO.File]::Delete('a')
[@bypassPermissions , -PowerShell(Remove-Item -Recurse *) , ?PowerShell(Stop-Process -Name db)]
allow ri README.md
deny  ri src -r
deny  ri -Force -Path src -RECURSE:$true
deny  rm -rf src
ask   spps -n DB
allow spps -n web
[@bypassPermissions , -Read(./.env) , -Read(secrets/**) , -Edit(/db/**)]
allow gc README.md, src/app.py
allow gc *.md; Test-Path .env
allow gci src -r -Filter *.py | sls text
deny  gc .env
deny  Start-Transcript db/migrations/1.sql
deny  epal -Path db/aliases.csv
deny  Set-ItemProperty db/migrations/1.sql IsReadOnly $true
deny  content .env
deny  cat .env
deny  gc -LP:.env
deny  gc README.md, .env
deny  gc -Raw -pa conf\.env
deny  gc alias
deny  gc .E* -Force
deny  gc SEC*/*
deny  cat SEC*/*
deny  gc FileSystem::<root>/.env
deny  gc src/out/../../.env
deny  gc -Unheard a .env
deny  sls text .env
deny  sls .env -Pattern text
deny  cd secrets; gc key.txt
deny  gci -r | sls text
deny  Copy-Item . <outside>/copy -Recurse
deny  Copy-Item README.md db
deny  Move-Item db elsewhere
deny  Rename-Item README.md .env
deny  echo a >>db/a
deny  make 2>db/a
deny  1 | Tee-Object db/a
deny  ri db -Recurse
deny  md db/new
ask   gc $name
ask   if ($a) {{ cd conf }}; gc other
ask   gi .env | gc
ask   Get-Thing .env
"""


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


@pytest.mark.parametrize(("rules", "script", "verdict"), table(SCRIPTS))
def test_verdicts(scene, rules, script, verdict):
    assert scene.decide(rules, ("PowerShell", {"command": script})) == verdict


@pytest.mark.parametrize(
    ("script", "saved"),
    [
        ("npm run build -- --fast", ["PowerShell(npm run build *)"]),
        ("ni a.txt", ["PowerShell(ni a.txt)"]),
        ("Get-Service a", ["PowerShell(Get-Service *)"]),
        ("ri README.md", ["PowerShell(ri README.md)"]),
        ("iex $code", []),
    ],
)
def test_dont_ask_again(scene, script, saved):
    assert scene.policy().rules_to_save("PowerShell", {"command": script}) == saved


def test_what_the_tool_is_told():
    assert is_read_only("gci | sls a 2>$null") and not any(map(is_read_only, ["cd a", "gci > f", "ni a", "(", "make"]))
    assert all(map(exit_one_is_normal, ["grep a b", "cd x; git diff --quiet", "git grep a | select -First 1"]))
    assert not any(map(exit_one_is_normal, ["make", "make && grep a b", "grep a b; make", "grep a b > f", "exit 1"]))
    likeness = as_bash("gci; ri a -r; git clean -fdx", cwd=Path("/p"), home=Path("/h"))
    assert likeness == "pwsh\nrm -r -- /p/a\n(cd /p; git clean -fdx)"
