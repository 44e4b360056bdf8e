"""Whether the fields of image files' names count one time series, and which time points it has."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest
from pathlib import Path

from counterflow.media.images import natural_key
from counterflow.utils.errors import InputError

# A date, a clock time or a decimal is one number, though its later parts repeat as a grid's do.
MONTH_DAY = r"(?:(?:0[1-9]|1[0-2])[0-3]\d|[-_./][01]\d[-_./][0-3]\d)"
DATE = rf"(?:(?:19|20)?\d\d{MONTH_DAY}|\d\d[-_.]\d\d[-_.](?:19|20)\d\d)"
CLOCK = r"[0-2]?\d(?:[-_.:][0-5]\d){2}"
MICROSECONDS = r"\d\d_\d\d_\d\d_\d{6}"  # a clock time, though some of them could be a date and a time
DATE_TIME = rf"(?!{MICROSECONDS}){DATE}[-_ T/]*(?:at )?(?:{CLOCK}|[0-2]\d(?:[0-5]\d){{2}}|[0-2]\d[-_.:]?[0-5]\d)"
WITH_UNITS = rf"(?:{DATE}[-_ T/])?(?:\d+(?:min|sec|ms|hr|[ydhms])[-_ ]?)+\d+(?:min|sec|ms|[hms]|(?<=h\d\d))"
NUMBER = re.compile(rf"((?:{WITH_UNITS}|{DATE_TIME}|{CLOCK}|{DATE}|\d+)(?:\.\d+)?(?!\d))")
TIME_PREFIX = re.compile(r"(?<![a-z])(t|tp|time|frame|sk)[-_ ]?$", re.IGNORECASE)

Column = Sequence[str]  # one field of every name. Text and numbers alternate


def refuse_grid(paths: list[Path], name: str) -> None:
    """Where one field's values repeat for each value of another, the files are several series."""
    names = [path.as_posix() for path in dict.fromkeys(paths)]
    # The shared folder is left out, since its digits could pass for a date's year.
    folder = "".join(os.path.commonprefix(names).rpartition("/")[:2])  # noqa: RUF071
    rows = [NUMBER.split(name.removeprefix(folder)) for name in names]
    width = max(map(len, rows), default=0)
    # Names with more fields than others, as Alexa488_t1 beside Trans_t1, line up at one end or the other.
    for aligned in (rows, [[""] * (width - len(row)) + row for row in rows]):
        columns = _join_dials(list(zip_longest(*aligned, fillvalue="")))
        counts = {at: count for at, column in enumerate(columns) if (count := len(set(column))) > 1}
        if _is_grid([columns[at] for at in counts]):
            time = max(counts, key=lambda at: (bool(at % 2 and TIME_PREFIX.search(columns[at - 1][0])), counts[at]))
            with_time = (at for at in counts if len({*zip(columns[at], columns[time], strict=True)}) == counts[at])
            wild = {at for at in with_time if counts[at] >= counts[time]}
            pattern = folder + "".join("*" if at in wild else column[0] for at, column in enumerate(columns))
            raise InputError(
                f"{name} holds several series, such as stage positions or channels: "
                f"choose one with a glob, as in '{pattern}'"
            )


def refuse_gap(chosen: list[Path], others: Iterable[list[Path]], name: str) -> None:
    """A time point that only other channels or slices have would put each later frame one early."""
    own = _time_points(chosen)
    last = max(map(natural_key, own), default=[])
    for theirs in map(_time_points, others):
        # Counters are shared by all channels. Timestamps need not be.
        if own.keys() < theirs.keys() or any(at.isdecimal() and int(at) < 10**5 for at in own.keys() & theirs.keys()):
            for point, path in theirs.items():
                if point not in own and natural_key(point) < last:
                    raise InputError(
                        f"{name} has {path.name}, but not that time point of the chosen channel or slice, whose later "
                        f"frames would shift: restore the file, or choose files like {chosen[0].name} with a glob"
                    )


def _time_points(paths: list[Path]) -> dict[str, Path]:
    """The files of one series, by the first number that varies."""
    columns = zip(*(NUMBER.findall(path.as_posix()) for path in paths), strict=False)
    return next((dict(zip(column, paths, strict=True)) for column in columns if len(set(column)) > 1), {})


def _is_grid(varying: list[Column]) -> bool:
    repeating = [column for column in varying if len(set(column)) < len(column)]
    for at, column in enumerate(repeating if len(repeating) > 1 else []):
        rest = list(zip(*repeating[:at], *repeating[at + 1 :], strict=True))
        pairs, values, rests = set(zip(column, rest, strict=True)), Counter(column), Counter(rest)
        if len(repeating) < len(varying):  # beside a running number or timestamp, values may repeat by chance
            if len(column) == len(pairs) == len(values) * len(rests):
                return True
        elif sum(values[value] > 1 and rests[other] > 1 for value, other in pairs) >= 4:
            return True
    return False


def _join_dials(columns: list[Column]) -> list[Column]:
    """Join a number to the one before if it goes right round, as in minutes_seconds or seconds_milliseconds."""
    for at in range(len(columns) - 2, 2, -2):
        before, between, ticks = columns[at - 2][0], columns[at - 1][0], set(columns[at])
        if len(ticks) < 2 or between not in ("-", "_", ":") or not all(map(str.isdecimal, ticks)):
            continue
        numbers = sorted(map(int, ticks))
        step = max(b - a for a, b in pairwise(numbers))
        turns = [60] if step > 1 or len(before) == 2 else []
        turns += [10**3, 10**6, 10**9] if step > 1 else []
        turns += [24, 25, 30] if re.fullmatch(f"{DATE}|{CLOCK}", before) else []  # hours, or a timecode's frames
        if any(numbers[-1] < turn <= numbers[-1] - numbers[0] + 1.5 * step for turn in turns):
            columns[at - 2 : at + 1] = [list(map("".join, zip(*columns[at - 2 : at + 1], strict=True)))]
    return columns
