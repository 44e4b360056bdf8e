"""Tables of text, as spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_path
from counterflow.utils.limits import check_file_size

SEPARATORS = ",;\t|"
MOST_TITLE_ROWS = 100
END_MARK = "end"  # a last row of our own, which an open quotation mark would swallow with the user's
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass
class Table:
    path: Path
    separator: str
    above: list[list[str]]  # rows before the header
    header: list[str]  # in lower case, and with no unit
    _rows: Iterator[tuple[int, list[str]]]

    def column(self, *names: str) -> int | None:
        """Where the column is that goes by any of `names`."""
        found = [at for at, name in enumerate(self.header) if name in names]
        if len(found) > 1:
            raise InputError(f"{self.path} has more than one column named {' or '.join(names)}")
        return found[0] if found else None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The rows below the header that are not empty, as wide as it, each with its line number."""
        width, waiting = len(self.header), next(self._rows, (0, []))
        for following in self._rows:
            (line, row), waiting = waiting, following
            if any(row[width:]):
                raise InputError(f"{self.path}, line {line}: there are more values than the header has columns")
            if any(row):
                yield line, row + [""] * (width - len(row))
        if waiting[1] != [END_MARK]:
            raise InputError(f"{self.path} has a quotation mark that is never closed")

    def number(self, cell: str, line: int, name: str) -> float:
        try:
            if "," not in cell:
                return float(cell)
            if self.separator == ";" or not re.fullmatch(r"[1-9],\d{3}", cell):
                return float(cell.replace(",", "."))
            fault = "may be thousands or decimals: write it without the comma"
        except ValueError:
            fault = "is not a number"
        raise InputError(f"{self.path}, line {line}: {name} is {cell!r}, which {fault}")


@contextmanager
def open_table(path: Path, is_header: Callable[[set[str]], bool], wanted: str, most_mb: int) -> Iterator[Table]:
    """Stream the table under the first row that `is_header`, which has the columns `wanted`, in words."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    check_file_size(path, most_mb)
    try:
        for separator in SEPARATORS:
            with path.open(encoding="utf-8-sig") as file:
                reader = csv.reader(chain(file, [END_MARK]), delimiter=separator, skipinitialspace=True)
                rows, above = ((reader.line_num, [cell.strip() for cell in row]) for row in reader), list[list[str]]()
                while len(above) <= MOST_TITLE_ROWS and (numbered := next(rows, None)):
                    header = [re.sub(r"\s*[(\[](px|pixels?|s)[)\]]$", "", cell.casefold()) for cell in numbered[1]]
                    if is_header(set(header)):
                        yield Table(path, separator, above, header, rows)
                        return
                    above += [numbered[1]] * any(header)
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
