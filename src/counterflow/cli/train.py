"""`counterflow train`. A preset supplies every option's default, so each command is made after it is read."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro
from tyro.conf import OmitArgPrefixes, arg

from counterflow.cli.options import Command, Data, Device, Narrated, Whisper, dispatch
from counterflow.console.show import progress_bar
from counterflow.methods.cwm.training_config import PREDICTOR_PRESETS, PROBE_PRESETS, ProbeTraining
from counterflow.methods.fast import config as fast
from counterflow.methods.mmcc import config as mmcc
from counterflow.methods.mosi import config as mosi
from counterflow.methods.sdm import config as sdm
from counterflow.methods.sea_raft import config as sea_raft
from counterflow.methods.w2rep import config as w2rep
from counterflow.training.config import FootageConfig, LabelConfig
from counterflow.utils.errors import InputError

if TYPE_CHECKING:
    from counterflow.jobs.train import Job

Out = Annotated[Path, arg(help="The run's folder. If it holds a stopped run, that run goes on.")]
Preset = Annotated[str, arg(help="laptop; debug, for a run of seconds; or paper, where the paper has one.")]
Init = Annotated[str | None, arg(help="Start from these weights: a model's name, or a path.")]
ABOUT = {
    "predictor": "Teach Opt-CWM's next-frame predictor, with real pairs of frames and pseudo-motion.",
    "mosi": "Teach MoSI to name the motion of a window that slides over photographs.",
    "w2rep": "Teach W2Rep's encoder to predict hidden patches across time.",
    "sdm": "Teach SDM to split the change between frames into dominant and residual motion.",
}


def train(arguments: tyro.conf.Suppress[Sequence[str]] = ()) -> None:
    """Train a model, or go on with a run that was stopped."""
    parser = argparse.ArgumentParser("counterflow train", add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", default="laptop")
    parser.add_argument("--student", default="fast")
    early = parser.parse_known_args(arguments)[0]
    recipes: dict[str, tuple[Callable[[Any], Command], Mapping[str, Any]]] = {
        "tracker": (_tracker, fast.PRESETS),
        "predictor": (partial(_plain, "predictor"), PREDICTOR_PRESETS),
        "probe": (_probe, PROBE_PRESETS),
        "distill": (_distill, sea_raft.PRESETS if early.student == "sea-raft" else fast.PRESETS),
        "mosi": (partial(_plain, "mosi"), mosi.PRESETS),
        "w2rep": (partial(_plain, "w2rep"), w2rep.PRESETS),
        "sdm": (partial(_plain, "sdm"), sdm.PRESETS),
        "mmcc": (_mmcc, mmcc.PRESETS),
    }
    if arguments and arguments[0] in recipes and early.preset not in (presets := recipes[arguments[0]][1]):
        raise InputError(f"this recipe's presets are {', '.join(presets)}, and not {early.preset}")
    commands = [make(presets.get(early.preset, presets["debug"])) for make, presets in recipes.values()]
    dispatch("counterflow train", commands, arguments)


def _tracker(defaults: fast.TrackerTraining) -> Command:
    def tracker(
        photos: Path,
        /,
        out: Out = Path("runs/tracker"),
        preset: Preset = "laptop",
        init: Init = None,
        device: Device = "auto",
        config: OmitArgPrefixes[fast.TrackerTraining] = defaults,
    ) -> None:
        """Teach the fast tracker with pseudo-motion made from photographs.

        Args:
            photos: A folder of photographs.
        """
        from counterflow.jobs.train import teach_tracker

        with training_job(out, init, device) as job:
            teach_tracker(config, photos, job)

    return tracker


def _plain(name: str, defaults: Any) -> Command:
    """The command for a recipe that needs only data and its config: `studies.teach.teach_<name>`."""

    def command(
        data: Data,
        /,
        out: Out = Path("runs", name),
        preset: Preset = "laptop",
        init: Init = None,
        device: Device = "auto",
        config: OmitArgPrefixes[type(defaults)] = defaults,  # type: ignore[valid-type]
    ) -> None:
        from counterflow.jobs import train as teach

        with training_job(out, init, device) as job:
            getattr(teach, f"teach_{name}")(config, data, job)

    command.__name__, command.__doc__ = name, ABOUT[name]
    return command


def _probe(defaults: ProbeTraining) -> Command:
    def probe(
        data: Data,
        /,
        predictor: str = "cwm-small",
        out: Out = Path("runs/probe"),
        preset: Preset = "laptop",
        device: Device = "auto",
        config: OmitArgPrefixes[ProbeTraining] = defaults,
    ) -> None:
        """Teach a new probe for a frozen predictor, along with a flow-conditioned one, whose size is set here.

        Args:
            predictor: The frozen predictor: a model's name, or a path.
        """
        from counterflow.jobs.train import teach_probe

        with training_job(out, None, device) as job:
            teach_probe(config, data, predictor, job)

    return probe


def _distill(defaults: Any) -> Command:
    def distill(
        videos: Annotated[tuple[Path, ...], arg(metavar="VIDEO")],
        /,
        teacher: str = "fast",
        student: Literal["fast", "sea-raft"] = "fast",
        photos: Path | None = None,
        labels: Path | None = None,
        out: Out = Path("runs/distill"),
        preset: Preset = "laptop",
        init: Init = None,
        device: Device = "auto",
        config: OmitArgPrefixes[type(defaults)] = defaults,  # type: ignore[valid-type]
        labelling: OmitArgPrefixes[LabelConfig] = LabelConfig(),
        footage: OmitArgPrefixes[FootageConfig] = FootageConfig(),
    ) -> None:
        """Have a teacher label unlabelled video, and train a student on its labels under harder conditions.

        Args:
            videos: Videos, or folders of them.
            teacher: Any motion model: a name or a path.
            student: The kind of model to train.
            photos: A folder of photographs for the pseudo-motion. Frames of the videos are used in any case.
            labels: The folder that keeps the teacher's labels, if not the run's own. Runs can share one.
        """
        from counterflow.jobs import train as teach

        with training_job(out, init, device) as job, progress_bar("Labelling") as progress:
            teach.distill(config, videos, teacher, job, photos, labels, labelling, footage, progress)

    return distill


def _mmcc(defaults: mmcc.MmccTraining) -> Command:
    def command(
        data: Narrated,
        /,
        whisper: Whisper = mmcc.WHISPER,
        out: Out = Path("runs/mmcc"),
        preset: Preset = "laptop",
        init: Init = None,
        device: Device = "auto",
        config: OmitArgPrefixes[mmcc.MmccTraining] = defaults,
    ) -> None:
        """Teach MMCC what comes next, from narrated videos."""
        from counterflow.jobs.train import teach_mmcc

        with training_job(out, init, device) as job, progress_bar("Reading") as progress:
            teach_mmcc(config, data, whisper, job, progress)

    command.__name__ = "mmcc"
    return command


@contextmanager
def training_job(out: Path, init: str | None, device: str) -> Iterator["Job"]:
    from counterflow.jobs.train import Job

    with progress_bar("Training") as progress:

        def report(share: float, entry: dict[str, float] | None) -> None:
            progress(round(share * 10_000), 10_000)
            if entry:
                print("  ".join(f"{name} {value:.5g}" for name, value in entry.items()), flush=True)
            if share == 1 and entry:
                print(f"The model is in {out}")

        yield Job(out, init, device, report)
