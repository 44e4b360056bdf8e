"""Names that the command line needs before anything heavy is imported."""

from typing import Literal

Protocol = Literal["first", "strided", "gap"]
