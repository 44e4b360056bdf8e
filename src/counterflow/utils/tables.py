"""Tables of text, as spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_path
from counterflow.utils.limits import check_file_size

MAX_TITLE_ROWS = 100
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
Line = tuple[int, list[str]]  # its number, and its cells


class Table:
    def __init__(self, name: str, top: list[list[str]], lines: Iterable[Line], separator: str = ",") -> None:
        """`top` is the rows down to the header, and `lines` the rest."""
        self.name, self.above, self.headings, self._lines, self._separator = name, top[:-1], top[-1], lines, separator
        bare = (re.sub(r"\s*[(\[](px|pixels?|s)[)\]]$", "", heading.casefold()) for heading in self.headings)
        self.header = [re.sub(r"[\s-]+", "_", name) for name in bare]  # "Query Frame" is query_frame

    def column(self, *names: str) -> int | None:
        """Where the column is that goes by any of `names`."""
        found = [at for at, name in enumerate(self.header) if name in names]
        if len(found) > 1:
            raise InputError(f"{self.name} has more than one column named {' or '.join(names)}")
        return found[0] if found else None

    def rows(self) -> Iterator[Line]:
        """The rows below the header that are not empty, as wide as it."""
        width, row = len(self.header), list[str]()
        for line, row in self._lines:
            if any(row[width:]):
                raise self.error(line, "there are more values than the header has columns")
            if any(row):
                yield line, row + [""] * (width - len(row))
        if row:  # the lines end with an empty one, unless a quoted cell swallowed it
            raise InputError(f"{self.name} has a quotation mark that is never closed")

    def number(self, cell: str, line: int, name: str) -> float:
        if "," in cell and self._separator != ";" and re.fullmatch(r"[1-9],\d{3}", cell):
            raise self.error(line, f"{name} is {cell!r}, which may be thousands or decimals: write it without a comma")
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            raise self.error(line, f"{name} is {cell!r}, which is not a number") from None

    def error(self, line: int, fault: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {fault}")


@contextmanager
def open_table(path: Path, is_header: Callable[[set[str]], bool], wanted: str, most_mb: int) -> Iterator[Table]:
    """Stream the table under the first row that `is_header`, which has the columns `wanted`, in words."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    check_file_size(path, most_mb)
    try:
        for separator in ",;\t|":
            with path.open(encoding="utf-8-sig") as file:
                reader = csv.reader(chain(file, [""]), delimiter=separator, skipinitialspace=True)
                lines, top = ((reader.line_num, [cell.strip() for cell in row]) for row in reader), []
                for row in islice((row for _, row in lines if any(row)), MAX_TITLE_ROWS + 1):
                    top.append(row)
                    if is_header(set((table := Table(str(path), top, lines, separator)).header)):
                        yield table
                        return
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error})") from error
    raise InputError(f"{path} has no header row with columns {wanted}")


def write_table(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def as_cells(numbers: np.ndarray) -> list[Any]:
    """Nested lists of the fewest digits that give the same numbers back. NaN is blank."""
    return np.where(np.isnan(numbers), "", numbers.astype(str)).tolist()


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a user's text as a formula. `from_text` undoes it."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def is_held_out(cell: str, where: str) -> bool:
    """What a `split` column says."""
    if cell.casefold() not in ("train", "training", "test", "testing", "val", "validation"):
        raise InputError(f"{where}: split is {cell!r}, and must be train, validation or test")
    return not cell.casefold().startswith("train")
