"""Reading points from a table, as spreadsheets save it."""

import csv
import io
import re
from pathlib import Path

from counterflow.errors import InputError
from counterflow.files import PathLike
from counterflow.limits import check_point_count
from counterflow.tracks.points import Points, as_points

MAX_POINTS_FILE_BYTES = 5 * 10**7
SEPARATORS = ",;\t|"
END_MARK = "\nend"  # a last row of our own, which an open quotation mark would swallow with the user's
COLUMNS = ("frame", "x", "y", "name")

Rows = list[tuple[int, list[str]]]  # each with its line number


def read_points(path: PathLike) -> Points:
    """Columns `x` and `y`, and optionally `frame` and `name`, in any order and letter case."""
    path = Path(path)
    header, rows, separator = _read_table(path)
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]}")
    # Ignoring such a column would quietly put every point on frame 0.
    if "frame" not in header and (like := [name for name in header if re.match(r"frame|(t|time|slice)\b", name)]):
        raise InputError(f"{path} has a column {like[0]!r}: name it frame if it counts frames from 0, or remove it")
    if not rows:
        raise InputError(f"{path} has no points below its header")
    check_point_count(len(rows))

    table, names = [], []
    for line, row in rows:
        if any(row[len(header) :]):
            raise InputError(f"{path}, line {line}: there are more values than the header has columns")
        cells = {"frame": "0", "name": ""} | dict(zip(header, row + [""] * len(header), strict=False))
        table.append([_number(cells[name], separator, f"{path}, line {line}: {name}") for name in COLUMNS[:3]])
        names.append(cells["name"])
    return as_points(table, names)


def _read_table(path: Path) -> tuple[list[str], Rows, str]:
    """The header, the rows below it that are not empty, and the separator."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > MAX_POINTS_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_POINTS_FILE_BYTES // 10**6} MB for a points file")
    try:
        text = path.read_text("utf-8-sig")
        for separator in SEPARATORS:
            reader = csv.reader(io.StringIO(text + END_MARK), delimiter=separator, skipinitialspace=True)
            rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
            for _, row in rows:
                header = [re.sub(r"\s*[(\[](px|pixels?)[)\]]$", "", cell.casefold()) for cell in row]
                if "x" in header and "y" in header:
                    below = list(rows)
                    if not below or below.pop()[1] != [END_MARK.strip()]:
                        raise InputError(f"{path} has a quotation mark that is never closed")
                    return header, [(line, row) for line, row in below if any(row)], separator
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error})") from error
    raise InputError(f"{path} has no header row with columns x and y")


def _number(cell: str, separator: str, where: str) -> float:
    if separator != ";" and re.fullmatch(r"[1-9],\d{3}", cell):
        raise InputError(f"{where} is {cell!r}, which may be thousands or decimals: write it without the comma")
    try:
        return float(cell.replace(",", "."))
    except ValueError as error:
        raise InputError(f"{where} is {cell!r}, which is not a number") from error
