"""What a method tells the catalog and the command line. No spec imports torch, so that `--help` is quick."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from counterflow.training.config import MODEL_FILE, Run
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike
from counterflow.utils.model_names import split_name

if TYPE_CHECKING:
    from torch import nn

    from counterflow.tracking.model import MotionModel
    from counterflow.training.loop import Recipe


def lazy(name: str) -> Callable[..., Any]:
    """The class or function `package.module:name`, imported when it is first called."""
    return lambda *args, **options: resolve_name(name)(*args, **options)


class RecipeSpec(NamedTuple):
    """One `counterflow train` command."""

    presets: Mapping[str, Any]
    build: Callable[..., "Recipe"]  # from a config, the data's paths and the `run`
    about: str = ""
    run: type[Run] = Run
    adapt_init: Callable[[Any, Any], "nn.Module"] = lambda network, config: network  # the weights of `--init`


@dataclass(frozen=True, kw_only=True)
class Method:
    kind: str  # stored in its checkpoints
    title: str  # for messages, as in "a MoSI model"
    config: Callable[..., Any]  # from a checkpoint's `model` fields
    network: Callable[[Any], "nn.Module"]  # from that config
    weights: Mapping[str, Path] = field(default_factory=dict)  # checkpoints, by name
    downloads: Sequence[str] = ()  # names that `load_official` knows
    load_official: Callable[[str, str], "nn.Module | None"] = lambda name, options: None  # other people's files
    motion_model: Callable[..., "MotionModel"] | None = None  # from the network and a device
    takes_options: bool = False  # `motion_model` then also gets those after the name, and `load_model`
    recipes: Mapping[str, RecipeSpec] = field(default_factory=dict)
    student: RecipeSpec | None = None  # for `train distill`: `build` gets a config and labelled `TrainingData`
    commands: str | None = None  # a module with `COMMANDS`, which become `counterflow KIND ...`

    @property
    def names(self) -> list[str]:
        return [*self.weights, *self.downloads]

    def build(self, fields: dict[str, Any]) -> "nn.Module":
        return self.network(self.config(**fields))

    def load(self, model: PathLike, device: str = "cpu") -> Any:
        """This method's network, by name or path."""
        from counterflow.devices import choose_device

        return load_network(str(model), [self], self.title)[1].to(choose_device(device))


def checkpoint_path(name: str, methods: Sequence[Method]) -> Path:
    path = next((method.weights[name] for method in methods if name in method.weights), Path(name))
    return path / MODEL_FILE if (path / MODEL_FILE).is_file() else path  # a training run's folder


def fingerprint(model: str, methods: Sequence[Method]) -> str:
    """A model's options and the checksum of its weights, or its name if it has no file."""
    name, options = split_name(model)
    path = checkpoint_path(name, methods)
    return f"{zlib.crc32(path.read_bytes())}:{options}" if path.is_file() else model


def load_network(model: str, methods: Sequence[Method], wanted: str) -> tuple[Method, Any]:
    """The network behind a name or path, and its method. It must be one of `methods`, which are `wanted` in words."""
    from counterflow.devices import seeded
    from counterflow.training.checkpoint import load_model_file
    from counterflow.utils.tensor_files import load_tensors

    name, options = split_name(model)
    for method in methods:
        with seeded(0):
            if network := method.load_official(name, options):
                return method, network.eval()
    if (path := checkpoint_path(name, methods)).is_dir():
        raise InputError(f"the folder {path} holds no {MODEL_FILE}")
    if not path.is_file() and path != Path(name):
        raise InputError(f"the weights of {name}, {path}, do not exist")
    if not path.is_file():
        names = ", ".join(name for method in methods for name in method.names)
        raise InputError(
            f"{name} is not {wanted}: it is " + (f"neither a file nor one of: {names}" if names else "no file")
        )
    if not isinstance(kind := load_tensors(path, only_description=True)[1].get("kind"), str):
        raise InputError(f"{path} holds no model: use the {MODEL_FILE} that train wrote")
    for method in methods:
        if method.kind == kind:
            return method, load_model_file(path, method.build).eval()
    raise InputError(f"{name} is not {wanted}: its kind is {kind}")
