"""Rows of statistics, which Fiji and spreadsheets put among a table's points."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from counterflow.utils.progress import log
from counterflow.utils.tables import Line, Table

STATISTICS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["total", "totals", "subtotal", "grand total", "sum"], np.sum),
    **dict.fromkeys(["mean", "average", "avg"], np.mean),
    **dict.fromkeys(["sd", "std", "stdev", "stddev", "std dev"], partial(np.std, ddof=1)),
    **dict.fromkeys(["min", "minimum"], np.min),
    **dict.fromkeys(["max", "maximum"], np.max),
    "median": np.median,
}
FIJI_SUMMARY = {"mean", "sd", "min", "max"}  # what its Summarize command adds


def without_summaries(table: Table, rows: list[Line], xy_at: list[int], names_at: list[int]) -> list[Line]:
    """A row is a summary if it is marked as a statistic of the others, and holds that statistic."""
    marks = {line: mark for line, row in rows if (mark := _mark(row))}
    data = [(line, row) for line, row in rows if line not in marks]
    if not marks or {word for word, _ in marks.values()} == FIJI_SUMMARY:
        return data

    def position(line: int, row: list[str]) -> list[float]:
        return [table.number(row[at], line, table.headings[at]) for at in xy_at]

    others = np.array([position(*row) for row in data])
    expected = {word: STATISTICS[word](others, axis=0) for word in STATISTICS} if len(data) > 1 else {}
    summaries = set()
    for line, row in (row for row in rows if row[0] in marks):
        word, at = marks[line]
        is_blank = not all(row[axis] for axis in xy_at)
        if is_blank or (expected and np.allclose(position(line, row), expected[word], atol=0.5)):
            log.warning("%s, line %d: leaving out the summary row %r", table.name, line, row[at])
            summaries.add(line)
        elif at in (0, *names_at) and word not in ("min", "max"):  # those two are ordinary names too
            raise table.error(line, f"{row[at]!r} may be a summary of other rows: remove the row, or rename the point")
    return [row for row in rows if row[0] not in summaries]


def _mark(row: list[str]) -> tuple[str, int] | None:
    """The statistic that a cell names, and its column."""
    words = (cell.casefold().rstrip(".:") for cell in row)
    return next(((word, at) for at, word in enumerate(words) if word in STATISTICS), None)
