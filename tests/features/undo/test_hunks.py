"""Taking some hunks back out of a file's bytes."""

import codecs
import random

import pytest

from agent.features.undo.review import without_hunks

FORMS = [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]


@pytest.mark.parametrize("seed", range(8))
def test_only_the_chosen_hunks_change_and_the_users_lines_stay(seed):
    chance = random.Random(seed)

    def lines(name, count):
        return "".join(f"{name}.{n} é\f" + chance.choice(["\n", "\r\n"]) for n in range(count))

    def check():
        mark, codec = chance.choice(FORMS)
        count = chance.randint(1, 5)
        sizes = [chance.choice([(0, 1), (1, 0), (1, 1), (3, 1), (1, 4)]) for _ in range(count)]
        sides = [(lines(f"old{at}", old), lines(f"new{at}", new)) for at, (old, new) in enumerate(sizes)]
        if chance.random() < 0.5:
            sides[-1] = tuple(side.rstrip("\r\n") for side in sides[-1])
        gaps = [
            (lines(f"a{at}", 4), lines(f"mine{at}", chance.randrange(3)), lines(f"b{at}", 4)) for at in range(count)
        ]

        def file(reverted, *, with_mine):
            parts = (
                a + (mine if with_mine else "") + b + sides[at][at not in reverted]
                for at, (a, mine, b) in enumerate(gaps)
            )
            return mark + "".join(parts).encode(codec)

        chosen, earlier = (set(chance.sample(range(count), chance.randint(least, count))) for least in (1, 0))
        before, after = file(range(count), with_mine=False), file((), with_mine=False)
        assert without_hunks(before, after, after, chosen) == file(chosen, with_mine=False)
        now = file(earlier, with_mine=True)
        assert without_hunks(before, after, now, chosen) == file(chosen | earlier, with_mine=True)

    for _ in range(50):
        check()
