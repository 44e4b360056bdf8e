"""Options that follow a model's name, as in `opt-cwm:paper,masks=4`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from counterflow.utils.errors import ConfigError, InputError

Config = TypeVar("Config")


def split_name(model: str) -> tuple[str, str]:
    """The name or path, and the options after it."""
    name, colon, options = model.rpartition(":")
    if not colon or Path(model).exists() or options.startswith(("/", "\\")):  # as after a drive's letter
        return model, ""
    return name, options


def with_options(model: str, options: str) -> str:
    """The same model, with `options` after any that it has."""
    name, own = split_name(model)
    return f"{name}:{own},{options}"


def apply_options(config: Config, options: str, presets: Mapping[str, str]) -> Config:
    """The dataclass `config`, changed by `key=value` options and by `presets`, which stand for several."""
    hints, changes = get_type_hints(type(config)), dict[str, Any]()
    for option in filter(None, ",".join(presets.get(word, word) for word in options.split(",")).split(",")):
        key, _, text = option.partition("=")
        if key not in hints:
            raise InputError(f"{key} is not an option of this model: it takes {', '.join([*presets, *hints])}")
        changes[key] = _parse(key, text, hints[key])
    try:
        return replace(config, **changes)  # type: ignore[type-var]
    except ConfigError as error:
        raise InputError(str(error)) from error


def _parse(key: str, text: str, hint: Any) -> Any:
    parts = get_args(hint)
    if text == "auto" and NoneType in parts:
        return None
    if hint is bool or get_origin(hint) is Literal:
        choices = {str(choice).lower(): choice for choice in parts or (True, False)}
        if text.lower() not in choices:
            raise InputError(f"{key} must be {' or '.join(choices)}, not {text!r}")
        return choices[text.lower()]
    kind = parts[0] if parts else hint
    try:
        return kind(text)
    except ValueError as error:
        raise InputError(f"{key} must be a {'whole ' * (kind is int)}number, not {text!r}") from error
