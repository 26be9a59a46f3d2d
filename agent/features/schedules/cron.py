"""Five-field cron expressions, in local time."""

from __future__ import annotations

import re
from datetime import datetime

from cronsim import CronSim, CronSimError

from tools.base import ToolError

_PART = r"(?:\*|[0-9]{1,2}(?:-[0-9]{1,2})?)(?:/[0-9]{1,2})?"
_FORM = "minute, hour, day of month, month and day of week, made of numbers and * , - /"


def checked(written: str) -> str:
    """The expression with single spaces. It holds nothing that a crontab could take for a command."""
    fields = written.split()
    if len(written) > 500 or len(fields) != 5 or not all(re.fullmatch(rf"{_PART}(?:,{_PART})*", f) for f in fields):
        raise ToolError(f"{written[:100]!r} is not a cron expression. Give five fields: {_FORM}.")
    expression = " ".join(fields)
    try:
        next(CronSim(expression, datetime.now()))
    except (CronSimError, StopIteration) as error:
        raise ToolError(f"{expression!r} names no time that will come. {error}".strip()) from None
    return expression


def next_time(expression: str, after: float) -> float:
    times = CronSim(expression, datetime.fromtimestamp(after))
    while (found := next(times).timestamp()) <= after:  # When the clocks go back, an hour's times come twice.
        continue
    return found


def in_words(expression: str) -> str:
    return CronSim(expression, datetime.now()).explain()


def local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")
