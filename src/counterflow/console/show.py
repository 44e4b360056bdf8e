"""Progress on standard error; tables and JSON for results."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from counterflow.drawing.sheets import Panel, draw_sheet
from counterflow.media.writer import write_picture
from counterflow.utils.files import write_lines
from counterflow.utils.progress import Progress

HEADINGS = {"delta_avg": "δavg", "AD_with_queries": "AD+queries", "within_and_visible": "and visible"}
LOG_SECONDS = 15  # between lines of progress, where there is no terminal to redraw


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = rich.progress.Progress.get_default_columns()
    with rich.progress.Progress(
        *columns, "left", console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=None)
        logged = time.monotonic()

        def report(done: int, total: int) -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total)
            left = bar.tasks[0].time_remaining
            if bar.disable and left and time.monotonic() - logged > LOG_SECONDS:
                console.print(f"{label}: {done / total:.0%}, {int(left) // 60}:{int(left) % 60:02} left")
                logged = time.monotonic()

        yield report


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)


def print_scores(results: Sequence[dict[str, Any]]) -> None:
    """A table for each protocol."""
    for title, group in groupby(results, lambda row: row["protocol"]):
        rows = list(group)
        names = [name for name, score in rows[0]["scores"].items() if name != "refound" or not math.isnan(score)]
        header = ["model", *(HEADINGS.get(name, name.replace("_", " ")) for name in names)]
        digits = 3 if title == "flow" else 1
        cells = [[row["model"], *(f"{row['scores'][name]:.{digits}f}" for name in names)] for row in rows]
        print_table(f"{title} (n = {len(rows[0]['items'])})", header, cells)


def show_columns(title: str, columns: dict[str, dict[str, float]], json_path: Path | None, digits: int = 3) -> None:
    """A table with a row for each score."""
    names = dict.fromkeys(name for column in columns.values() for name in column)
    cells = [
        [name.replace("_", " "), *(f"{one.get(name, math.nan):.{digits}f}" for one in columns.values())]
        for name in names
    ]
    print_table(title, ["", *columns], cells)
    if json_path:
        write_json(json_path, columns)


def show_picture(path: Path, rgb: np.ndarray) -> None:
    write_picture(path, rgb)
    print(f"Wrote {path}")


def show_sheet(path: Path, rows: Sequence[Sequence[Panel]], height: int = 224) -> None:
    show_picture(path, draw_sheet(rows, height))


def write_json(path: Path, content: Any) -> None:
    valid = json.loads(json.dumps(content), parse_constant=lambda _: None)  # JSON has no NaN
    write_lines(path, [json.dumps(valid, indent=1)])
