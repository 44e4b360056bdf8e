"""Points from a DataFrame, by its column names, without importing its library."""

import re
from typing import Any

from counterflow.media.video import Video
from counterflow.tracks.columns import Query
from counterflow.tracks.points_table import has_positions, table_queries
from counterflow.utils.errors import InputError
from counterflow.utils.tables import Table


def is_dataframe(points: Any) -> bool:
    """With named columns: one whose columns are only numbered is an array."""
    return any(isinstance(name, str | tuple) for name in getattr(points, "columns", ()))


def dataframe_queries(data: Any, first_frame: int = 0, video: Video | None = None) -> list[Query]:
    """As from the table that `data.to_csv()` would write, less an index of mere row numbers."""
    if len(set(data.columns)) < len(data.columns):
        raise InputError("the DataFrame has two columns of one name")
    columns = {str(name).strip(): data[name] for name in data.columns}
    for level, name in enumerate(getattr(getattr(data, "index", None), "names", ())):
        values = data.index.get_level_values(level)
        if name is not None or values.dtype.kind == "O":
            columns = {str(name or "").strip(): values} | columns
    cells = ([re.sub(r"^(nan|None|<NA>)$", "", str(value).strip()) for value in values] for values in columns.values())
    rows = [*map(list, zip(*cells, strict=True)), []]  # a table ends with an empty line
    table = Table("the DataFrame", [list(columns)], enumerate(rows, 2))
    if not has_positions(set(table.header)):
        raise InputError(f"the DataFrame needs columns x and y, and has {', '.join(columns)}")
    return table_queries(table, first_frame, video)
