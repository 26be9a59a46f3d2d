"""What differs on a Mac: letter case, the names and options of programs, and top-level folders that are links."""

import os

import pytest

from tests.permissions.scene import Scene, table

PROGRAM_NAMES = """
[+Bash , -Bash(git push *) , -Bash(rm -rf *) , ?Bash(Rscript*) , -Bash(echo * > /etc/*) , -Bash(gtar *)]
deny Git push
deny /USR/BIN/GIT -C src push
deny SUDO -u me Env A=1 /BIN/RM -fr src
deny BASH -c 'Git push'
deny FIND . -exec Rm -r -f {} +
deny grm -r --force src
deny /opt/homebrew/bin/gtimeout 5 genv gnice gxargs grm -rf
deny ECHO a > /etc/hosts
deny gtar tf a.tar
allow tar tf a.tar
ask rscript a.R
ask mystery GIT push
allow Git status
deny caffeinate -dis -t 60 git push
deny arch -arm64e -e A=1 git push
deny arch -arch x86_64 git push
deny xcrun -sdk macosx git push
allow xcrun --find git
deny script -q /dev/null git push
deny script -qc 'git push' /dev/null
deny sandbox-exec -p '(version 1)' git push
deny taskpolicy -c background git push
deny lockf -t 5 lock git push
deny launchctl asuser 501 git push
deny echo a | xargs -S 999 -I % git push %
[+Bash(npm test *) , +Bash(sed *) , +Bash(caffeinate make *)]
ask NPM test
ask LS
ask TIMEOUT 5 npm test
ask SH -c 'npm test'
ask caffeinate npm test
ask gsed -i s/a/b/ README.md
ask gdu
allow caffeinate make all
allow gsed -n 1p README.md | ggrep a
"""

FILES = """
[+Bash , -Read(.env) , -Edit(db/**) , -Edit(*.plist)]
deny CAT .env
deny ghead -n 1 .env
deny gsed -i s/a/b/ db/migrations/1.sql
deny sed -i '' s/a/b/ db/migrations/1.sql
deny sed -i '' -e s/a/b/ db/migrations/1.sql
deny sed -i .plist s/a/b/ README.md
deny sed -i -e s/a/b/ .env README.md src/app.py
deny sed -l p .env
deny cp -S .env copy
deny cp -R conf/ src
deny base64 --input=.env
deny chmod -N db/migrations/1.sql
deny find -dx db -type f -exec rm {} +
deny find -f db -type f -exec rm {} +
deny bsdtar cf a.tar conf
deny pbcopy < .env
deny pbpaste > db/new
deny open -a TextEdit .env
deny md5 -q .env
deny trash db
deny trash -v db/migrations/1.sql
deny gunlink db/migrations/1.sql
deny gtruncate -s 0 db/migrations/1.sql
deny gdd if=README.md of=db/new
deny ginstall -m 644 README.md db
deny install -d db/new
deny zip -r a.zip conf
deny zip -qr a.zip . -x 'src/*'
deny zip -r a.zip conf -x .env
allow zip -r a.zip conf -x '*.env'
allow zip -r a.zip src
deny zip db/a.zip README.md
deny zip -rm a.zip db
deny 7z a a.7z conf
deny pax -w conf
deny rsync -av conf host:app
deny rsync -a --include '.e*' --exclude '.en*' conf host:app
allow rsync -av --exclude '.en*' conf host:app
allow rsync -av src/ host:db/
deny rsync -a src/ db/
deny scp -r conf host:
deny scp host:a.sql db/new.sql
allow scp -P 22 README.md host:
deny patch db/migrations/1.sql a.diff
deny ditto conf copy
deny ditto --outBom db/list src copy
deny ditto --lang en README.md db
deny MvMac db/migrations/1.sql copy
deny CpMac .env copy
deny sips -i db/a.png
deny sips -x db/a.icc a.png
deny textutil -convert html db/a.rtf
allow textutil -convert html -stdout db/a.rtf
deny gshuf -o db/new README.md
deny gzip db/migrations/1.sql
allow gzip -c db/migrations/1.sql
deny taskpolicy -m 100 cat .env
deny launchctl submit -l job -- cat .env
deny ditto src db
deny ditto README.md db
deny ditto -c -k src db/src.zip
ask ditto -x -k a.zip src
allow ditto db copy
deny xattr -dr com.apple.quarantine db
allow xattr -p db README.md
deny chflags hidden db/migrations/1.sql
deny plutil -replace Name -string a Info.plist
deny plutil -extract Name json Info.plist
deny plutil -convert xml1 -o Info.plist a.json
allow plutil -convert json -o - Info.plist
allow plutil -extract Name raw Info.plist
allow plutil -lint Info.plist
deny /usr/libexec/PlistBuddy -c 'Set :Name a' Info.plist
allow /usr/libexec/PlistBuddy -c 'Print :Name' Info.plist
deny defaults write <root>/Info Name a
allow defaults read <root>/Info
deny sips -z 8 8 db/a.png
allow sips -s format jpeg db/a.png --out a.jpg
deny screencapture -x db/a.png
[@bypassPermissions]
ask trash ~
ask grm -rf <root>
ask ditto README.md .claude/settings.json
[+Bash(open *) , +Bash(trash *)]
allow open <outside>/note.txt https://example.com
allow trash <outside>/note.txt
ask trash .git/HEAD
[@acceptEdits]
allow gsed -i s/a/b/ README.md
allow sed -i .bak s/a/b/ README.md
ask trash README.md
"""

FOLDED = """
[+Bash , -Read(.env) , -Read(caf\u00e9/**) , ?Edit(db/**) , -Bash(sh scripts/check.sh *) , -Bash(git push * main)]
deny cat .ENV
deny cat CAFE\u0301/menu
deny grep -r text CONF
deny cd ../PROJECT && cat Conf/.Env
ask touch DB/New.sql
deny sh Scripts/Check.sh
deny git push origin Main
[@bypassPermissions]
ask rm -r ../PROJECT
ask rm -r ../HOME
ask rm -r ../PROJECT/*
ask touch .Claude/Settings.json
deny cat ~/.REINS/API-KEY
deny grep -r text ~/.REINS
[@acceptEdits]
ask touch .GIT/config
allow touch ../PROJECT/SRC/new.py
"""


@pytest.mark.parametrize(("rules", "command", "verdict"), table(PROGRAM_NAMES) + table(FILES))
def test_programs(scene, rules, command, verdict):
    assert scene.decide(rules, command) == verdict


def test_a_disk_that_ignores_case(folding_disk):
    scene = Scene(folding_disk.resolve())
    scene.write("caf\u00e9/menu")
    rows = table(FOLDED)
    assert [(rules, command, scene.decide(rules, command)) for rules, command, _ in rows] == rows
    assert scene.policy().search_filter()(f"{scene.home}/.REINS/api-key")


def test_a_project_at_the_top_of_such_a_disk(folding_disk, own_scene):
    own_scene.root = folding_disk.resolve()
    own_scene.write("README.md")
    assert own_scene.decide("@acceptEdits , -Edit(new.txt)", "touch NEW.txt") == "deny"


def test_case_counts_on_a_disk_that_keeps_names_apart(own_scene):
    if (own_scene.root / "SRC").exists():
        pytest.skip("This disk ignores letter case.")
    own_scene.write("SRC/app.py")
    assert own_scene.decide("+Edit(src/**)", ("Edit", {"file_path": "SRC/app.py"})) == "ask"
    assert own_scene.decide("+Bash , -Bash(git push * main)", "git push origin Main") == "allow"


LINKED = """
[+Edit(/LINK/work/**)]
allow echo a > LINK/work/a
allow echo a > REAL/work/a
ask echo a > LINK/other/a
[+Edit(/REAL/work/**)]
allow echo a > LINK/work/a
[+Bash , -Edit(/LINK/work/**) , -Bash(mytool LINK/work/*) , -Bash(other REAL/work)]
deny touch REAL/work/a
deny mytool REAL/work/a
deny other LINK/work
[@bypassPermissions]
ask rm -r REAL
"""


@pytest.mark.parametrize(("rules", "command", "verdict"), table(LINKED))
def test_a_top_level_folder_that_is_a_link(scene, rules, command, verdict):
    link = next(filter(os.path.islink, ("/tmp", "/sbin")), None) or pytest.skip("This system has no such link.")
    rules, command = (text.replace("LINK", link).replace("REAL", os.path.realpath(link)) for text in (rules, command))
    assert scene.decide(rules, command) == verdict


def test_the_data_volume_is_another_name_of_the_root(scene):
    assert scene.decide("+Bash , -Read(~/private/**)", "cat /System/Volumes/Data<home>/private/a.txt") == "deny"
