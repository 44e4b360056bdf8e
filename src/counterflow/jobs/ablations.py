"""The Opt-CWM paper's ablations. Each makes a row of named models, to be scored on the same queries."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from counterflow.catalog import load_counterfactual, load_model
from counterflow.devices import choose_device, seeded
from counterflow.jobs.train import train_recipe
from counterflow.methods.cwm.config import MaskKind
from counterflow.methods.cwm.model import CwmModel
from counterflow.methods.cwm.network import CwmNetwork, build_predictor
from counterflow.methods.cwm.spec import METHOD
from counterflow.methods.cwm.training_config import MaskConfig, PredictorTraining, ProbeRun, ProbeTraining
from counterflow.training.config import Run
from counterflow.training.loop import BudgetSpent, Report
from counterflow.utils.model_names import split_name

Models = dict[str, CwmModel]

# Each kind of training mask, the share that it hides, and the shares hidden in its tests.
TRAINING_MASKS: list[tuple[MaskKind, float, tuple[float, ...]]] = [
    ("tube", 0.55, (0.9,)),
    ("tube", 0.75, (0.9,)),
    ("tube", 0.9, (0.9,)),
    ("random", 0.75, (0.9, 0.75)),
    ("factored", 0.9, (0.9,)),
]


def probes_masks_and_zooms(model: str, device: str) -> Models:
    """Table 2, with two controls: an untrained probe, and an untrained predictor too."""
    trained = METHOD.load(model)
    networks = {"learned": trained, "red": trained, "green": trained}
    if trained.probe:
        with seeded(0):
            networks["untrained probe"] = CwmNetwork(trained.predictor, trained.probe.config)
        with seeded(0):
            networks["all untrained"] = CwmNetwork(build_predictor(trained.predictor.config), trained.probe.config)
    settings = {name: ["masks=1", "masks=1,zooms=0"] for name in networks}
    settings["learned"] = ["masks=3", "masks=1", "masks=3,zooms=0", "masks=1,zooms=0"]
    return {
        f"{name} {options}": CwmModel.from_options(
            network,
            choose_device(device),
            f"{split_name(model)[1]},{options},probe={name if name in ('red', 'green') else 'learned'}",
            load_model,
        )
        for name, network in networks.items()
        for options in settings[name]
    }


def training_masks(
    predictor: PredictorTraining, probe: ProbeTraining, data: Sequence[Path], run: Run, report: Report
) -> Models:
    """Table 5: train a predictor under each kind of mask, and a probe for each. Finished runs are kept."""
    models = {}
    for kind, share, tests in TRAINING_MASKS:
        folder = run.out / f"{kind}-{100 * share:.0f}"
        with suppress(BudgetSpent):
            masks = MaskConfig(mask=kind, hidden=share)
            first = replace(run, out=folder / "predictor")
            train_recipe(METHOD, METHOD.recipes["predictor"], replace(predictor, masks=masks), data, first, report)
        with suppress(BudgetSpent):
            config = replace(probe, masks=MaskConfig(), loop=replace(probe.loop, history=False, save_every=250))
            second = ProbeRun(out=folder / "probe", predictor=str(folder / "predictor"), device=run.device)
            train_recipe(METHOD, METHOD.recipes["probe"], config, data, second, report)
        for test in tests:
            name = f"{kind} {share:.0%}, tested at {test:.0%}"
            models[name] = load_counterfactual(f"{folder / 'probe'}:hidden={test}", run.device)
    return models
