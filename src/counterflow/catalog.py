"""Every method, and the model behind a name or a path. It imports torch only to load one."""

import os
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from counterflow.methods.spec import Method, checkpoint_path, lazy, load_network
from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike, file_identity
from counterflow.utils.model_names import split_name

if TYPE_CHECKING:
    from counterflow.methods.cwm.model import CwmModel
    from counterflow.tracking.model import MotionModel
    from counterflow.transfer.backbone import Backbone
    from counterflow.transfer.classifier import Classifier

ModelLike = Union[PathLike, "MotionModel"]

FOLDERS = ("fast", "cwm", "sea_raft", "mosi", "w2rep", "sdm", "mmcc", "dinov2")
METHODS: list[Method] = [import_module(f"counterflow.methods.{folder}.spec").METHOD for folder in FOLDERS]
BASELINES = {
    "dis": lazy("counterflow.methods.baselines:DenseInverseSearch"),
    "lucas-kanade": lazy("counterflow.methods.baselines:LucasKanade"),
    "no-motion": lazy("counterflow.methods.baselines:NoMotion"),
}


def register(method: Method) -> None:
    """Add a method from outside the package."""
    taken = {name for known in METHODS for name in (known.kind, *known.names, *known.recipes)} | {*BASELINES}
    if clashes := taken & {method.kind, *method.names, *method.recipes}:
        raise InputError(f"another method is named {min(clashes)}")
    METHODS.append(method)


def motion_model_names() -> list[str]:
    return [*(name for method in METHODS if method.motion_model for name in method.names), *BASELINES]


def check_model_name(model: str) -> None:
    """Catch a mistyped motion model before anything slow is done."""
    if (name := split_name(model)[0]) not in (names := motion_model_names()) and not Path(name).exists():
        raise InputError(f"model {name} is neither a file nor one of: {', '.join(names)}")


def load_model(model: ModelLike = "fast", device: str = "auto") -> "MotionModel":
    """A model by name or path. Opt-CWM's take options after a colon, as in "cwm-small:masks=4"."""
    import torch

    from counterflow.devices import choose_device, inference
    from counterflow.tracking.model import MotionModel

    if isinstance(model, MotionModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"a model must be a name, a path or a loaded model, not {type(model).__name__}")
    check_model_name(str(model))
    (name, options), place = split_name(str(model)), choose_device(device)
    with inference(place), torch.inference_mode(False):
        if name in BASELINES:
            loaded = BASELINES[name]()
        else:
            method, network = _load_motion_network(str(model), str(place))
            assert method.motion_model
            if method.takes_options:
                return method.motion_model(network, place, options, load_model)
            loaded = method.motion_model(network, place)
    if options:
        raise InputError(f"{name} takes no options, but was given {options}")
    return loaded


def load_counterfactual(model: str, device: str = "auto") -> "CwmModel":
    from counterflow.methods.cwm.model import CwmModel

    if not isinstance(loaded := load_model(model, device), CwmModel):
        raise InputError(f"{split_name(model)[0]} is not an Opt-CWM model")
    return loaded


def load_backbone(model: str, device: str) -> "Backbone":
    from counterflow.devices import choose_device
    from counterflow.transfer.backbone import Backbone

    wanted = "mosi, w2rep, sdm, dinov2 or weights of one of their kinds"
    if not isinstance(network := load_network(model, METHODS, wanted)[1], Backbone):
        raise InputError(f"{model} is not {wanted}")
    return network.to(choose_device(device))


def load_classifier(path: PathLike, device: str = "cpu") -> "Classifier":
    from counterflow.transfer.classifier import Classifier, ClassifierConfig

    def build(fields: dict[str, Any]) -> Classifier:
        method = {method.kind: method for method in METHODS}[fields["kind"]]
        return Classifier(method.build(fields["backbone"]), ClassifierConfig(**fields["head"]))

    return Method(kind="classifier", title="a classifier from transfer", config=dict, network=build).load(path, device)


def _load_motion_network(model: str, device: str) -> tuple[Method, Any]:
    name, methods = split_name(model)[0], [method for method in METHODS if method.motion_model]
    if any(name in method.weights for method in methods) and (path := checkpoint_path(name, methods)).is_file():
        return _load_named(name, device, *file_identity([path]))
    return load_network(model, methods, "a motion model")


@cache
def _load_named(name: str, device: str, file: object) -> tuple[Method, Any]:
    """One copy for each device, so that repeated calls of `match` do not read the file again."""
    return load_network(name, METHODS, "a motion model")
