"""The Opt-CWM paper's ablations. Each makes a row of named models, to be scored on the same questions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from counterflow.catalog import counterfactual_model, load_counterfactual, load_network
from counterflow.devices import choose_device
from counterflow.jobs.train import Job, teach_predictor, teach_probe
from counterflow.methods.cwm.config import MaskKind
from counterflow.methods.cwm.model import CwmModel
from counterflow.methods.cwm.network import CwmNetwork, build_predictor
from counterflow.methods.cwm.training_config import MaskConfig, PredictorTraining, ProbeTraining
from counterflow.training.loop import BudgetSpent, seeded
from counterflow.utils.model_names import split_name, with_options

Models = dict[str, CwmModel]

TEST_SHARES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
ZOOMS = (0, 1, 2, 3, 4)
# Each kind of training mask, the share that it hides, and the shares hidden in its tests.
TRAINING_MASKS: list[tuple[MaskKind, float, tuple[float, ...]]] = [
    ("tube", 0.55, (0.9,)),
    ("tube", 0.75, (0.9,)),
    ("tube", 0.9, (0.9,)),
    ("random", 0.75, (0.9, 0.75)),
    ("factored", 0.9, (0.9,)),
]


def probes_masks_and_zooms(model: str, device: str) -> Models:
    """Table 2, with two controls: the probe as training found it, and the whole model so."""
    trained = load_network(model, CwmNetwork)
    networks = {"learned": trained, "red": trained, "green": trained}
    if trained.probe:
        with seeded(0):
            networks["untrained probe"] = CwmNetwork(trained.predictor, trained.probe.config)
        with seeded(0):
            networks["all untrained"] = CwmNetwork(build_predictor(trained.predictor.config), trained.probe.config)
    settings = {name: ["masks=1", "masks=1,zooms=0"] for name in networks}
    settings["learned"] = ["masks=3", "masks=1", "masks=3,zooms=0", "masks=1,zooms=0"]
    return {
        f"{name} {options}": counterfactual_model(
            network,
            f"{split_name(model)[1]},{options},probe={name if name in ('red', 'green') else 'learned'}",
            choose_device(device),
        )
        for name, network in networks.items()
        for options in settings[name]
    }


def hidden_shares(model: str, device: str) -> Models:
    """Table 6."""
    return {
        f"{share:.0%} hidden": load_counterfactual(with_options(model, f"hidden={share}"), device)
        for share in TEST_SHARES
    }


def zoom_counts(model: str, device: str) -> Models:
    """Figure 6."""
    return {f"zooms={count}": load_counterfactual(with_options(model, f"zooms={count}"), device) for count in ZOOMS}


def training_masks(predictor: PredictorTraining, probe: ProbeTraining, data: Sequence[Path], job: Job) -> Models:
    """Table 5: train a predictor under each kind of mask, and a probe for each. Finished runs are kept."""
    models = {}
    for kind, share, tests in TRAINING_MASKS:
        folder = job.out / f"{kind}-{100 * share:.0f}"
        with suppress(BudgetSpent):
            masks = MaskConfig(mask=kind, hidden=share)
            teach_predictor(replace(predictor, masks=masks), data, replace(job, out=folder / "predictor"))
        with suppress(BudgetSpent):
            config = replace(probe, masks=MaskConfig(), loop=replace(probe.loop, history=False, save_every=250))
            teach_probe(config, data, str(folder / "predictor"), replace(job, out=folder / "probe"))
        for test in tests:
            name = f"{kind} {share:.0%}, tested at {test:.0%}"
            models[name] = load_counterfactual(f"{folder / 'probe'}:hidden={test}", job.device)
    return models
