"""Joining a recipe to its data, its teacher, its starting weights and the training loop."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from counterflow.catalog import load_model, load_network, weights_path
from counterflow.devices import choose_device
from counterflow.errors import InputError
from counterflow.media.folders import find_material, find_videos
from counterflow.media.images import load_photos
from counterflow.methods.cwm.model import CwmModel
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.predictor_recipe import PredictorRecipe
from counterflow.methods.cwm.probe_recipe import ProbeRecipe
from counterflow.methods.cwm.training_config import PairConfig, PredictorTraining, ProbeTraining
from counterflow.methods.fast.config import TrackerTraining
from counterflow.methods.fast.network import FastNetwork
from counterflow.methods.fast.recipe import TrackerRecipe
from counterflow.methods.sea_raft.config import SeaRaftTraining
from counterflow.methods.sea_raft.network import SeaRaft
from counterflow.methods.sea_raft.recipe import SeaRaftRecipe
from counterflow.model_names import split_name
from counterflow.progress import Progress
from counterflow.studies.labelling import label_footage, plan_labelling
from counterflow.training.config import FootageConfig, LabelConfig
from counterflow.training.footage import Footage
from counterflow.training.labels import LabelCache
from counterflow.training.loop import Recipe, Report, train
from counterflow.training.material import Material
from counterflow.training.ranks import process_group

PAIR_SHOT_FRAMES = 128


@dataclass(frozen=True)
class Job:
    """Where a run goes, where it starts from, and who hears of its progress."""

    out: Path
    init: str | None = None
    device: str = "auto"
    report: Report | None = None

    def run(self, recipe: Recipe, start: nn.Module | None, into: nn.Module) -> Path:
        recipe.origin["starting weights"] = self.init
        if start:
            into.load_state_dict(start.state_dict())
        return train(recipe, recipe.config.loop, self.out, self.device, self.report)


def teach_tracker(config: TrackerTraining, photos: Path, job: Job) -> Path:
    """Train `fast` on pseudo-motion, and return the path of its weights."""
    return teach_student(config, Material(read_photos(photos), None), job)


def teach_student(config: TrackerTraining | SeaRaftTraining, material: Material, job: Job) -> Path:
    recipe: Recipe
    if isinstance(config, TrackerTraining):
        tracker = load_network(job.init, FastNetwork, "a fast tracker") if job.init else None
        recipe = TrackerRecipe(replace(config, model=tracker.config) if tracker else config, material)
        return job.run(recipe, tracker, recipe.model)
    dense = load_network(job.init, SeaRaft, "a SEA-RAFT") if job.init else None
    recipe = SeaRaftRecipe(replace(config, model=dense.config) if dense else config, material)
    return job.run(recipe, dense, recipe.model)


def distill(
    config: TrackerTraining | SeaRaftTraining,
    videos: Sequence[Path],
    teacher: str,
    job: Job,
    photos: Path | None = None,
    labels: Path | None = None,
    labelling: LabelConfig = LabelConfig(),
    footage: FootageConfig = FootageConfig(),
    progress: Progress | None = None,
) -> Path:
    """Have `teacher` label `videos`, keeping its labels in the folder `labels`, and train a student on them."""
    with process_group(choose_device(job.device)) as device:
        stills, model = read_photos(photos) if photos else None, load_model(teacher, str(device))
        plan = plan_labelling(labelling, costly=isinstance(model, CwmModel))
        clips = Footage(find_videos(videos), footage, plan.shot_frames, plan.frame_step)
        cache = LabelCache(labels or job.out / "labels", f"{fingerprint(teacher)} {tuple(plan)}")
        label_footage(model, clips, cache, plan, progress)
        return teach_student(config, Material(stills, clips, cache), replace(job, device=str(device)))


def teach_predictor(config: PredictorTraining, data: Sequence[Path], job: Job) -> Path:
    start = load_network(job.init, CwmNetwork, "an Opt-CWM predictor").predictor if job.init else None
    if start:
        config = replace(config, model=replace(start.config, scale=config.model.scale))
    recipe = PredictorRecipe(config, _pair_material(data, config.data, config.footage))
    recipe.origin["kind of mask"] = config.masks.mask
    return job.run(recipe, start, recipe.model.predictor)


def teach_probe(config: ProbeTraining, data: Sequence[Path], predictor: str, job: Job) -> Path:
    frozen = load_network(predictor, CwmNetwork, "an Opt-CWM predictor").predictor
    recipe = ProbeRecipe(config, _pair_material(data, config.data, config.footage), frozen)
    recipe.origin["predictor"] = fingerprint(predictor)
    return job.run(recipe, None, recipe)


def read_photos(folder: Path) -> torch.Tensor:
    return torch.from_numpy(load_photos(find_material([folder])[0], str(folder)))


def fingerprint(model: str) -> str:
    """A model's options and the checksum of its weights, or its name if it has no file."""
    name, options = split_name(model)
    path = weights_path(name)
    return f"{zlib.crc32(path.read_bytes())}:{options}" if path.is_file() else model


def _pair_material(data: Sequence[Path], pairs: PairConfig, footage: FootageConfig) -> Material:
    if not data:
        raise InputError("name a folder of videos or photographs to learn from")
    photos, videos = find_material(data)
    if not videos and (pairs.real_share == 1 or not photos):
        raise InputError(f"found no {'videos' if photos else 'videos or photographs'} in {', '.join(map(str, data))}")
    stills = torch.from_numpy(load_photos(photos, "the data")) if len(photos) > 1 or not videos else None
    try:
        return Material(stills, Footage(videos, footage, PAIR_SHOT_FRAMES))
    except InputError:
        if stills is None or pairs.real_share == 1:
            raise
        return Material(stills, None)
