"""The errors that a user can mend."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause."""


class ConfigError(Exception):
    """A config's field is out of range. Not a `ValueError`, which tyro would reword while it builds the config."""


def check_at_least(config: object, **minimums: float) -> None:
    for name, minimum in minimums.items():
        if (value := getattr(config, name)) is not None and not minimum <= value < float("inf"):
            raise ConfigError(f"{name} must be at least {minimum}, not {value}")


def check_at_most(config: object, **maximums: float) -> None:
    for name, maximum in maximums.items():
        if (value := getattr(config, name)) is not None and value > maximum:
            raise ConfigError(f"{name} must be at most {maximum}, not {value}")
