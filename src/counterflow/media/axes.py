"""Choosing one channel and one Z slice of a microscope's recording."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

from counterflow.utils.errors import InputError

OPTIONS = {"C": "channel", "Z": "slice"}  # by the letter of the axis
MOST_LISTED = 8


class Selection(NamedTuple):
    """For each axis, a number counted from 0, a name, or None if no choice was made."""

    channel: int | str | None = None
    slice: int | str | None = None

    def position(self, axis: str, labels: Sequence[str], name: str) -> int:
        """The chosen position along an axis that has these `labels`. They are empty where it has no names."""
        option = OPTIONS[axis]
        choice = getattr(self, option)
        number = int(choice) if isinstance(choice, str) and choice.isdecimal() else choice
        if isinstance(number, Integral) and not isinstance(number, bool) and 0 <= int(number) < len(labels):
            return int(number)
        folded = [label.casefold() for label in labels]
        if isinstance(choice, str) and folded.count(choice.casefold()) == 1:
            return folded.index(choice.casefold())
        listed = [f"{at}: {label}" if label else str(at) for at, label in enumerate(labels)]
        if len(listed) > MOST_LISTED:
            listed[2:-1] = ["..."]
        missing = "" if choice is None else f", and no {option} {choice!r}"
        raise InputError(
            f"{name} has {len(labels)} {option}s ({', '.join(listed)}){missing}: "
            f"choose one with --{option} or open_video(..., {option}=), counting from 0"
        )

    def without(self, axes: str) -> "Selection":
        return Selection(None if "C" in axes else self.channel, None if "Z" in axes else self.slice)

    def refuse(self, name: str) -> None:
        """For a source that has no axis left to choose along."""
        for option, choice in self._asdict().items():
            if choice is not None:
                raise InputError(f"{name} has no {option}s to choose among: leave out --{option} or {option}=")


NO_SELECTION = Selection()
