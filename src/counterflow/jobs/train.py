"""Joining a recipe to its data, its teacher, its starting weights and the training loop."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from counterflow.catalog import Network, load_model, load_network, weights_path
from counterflow.data.labels import LabelCache
from counterflow.data.video_dataset import Footage
from counterflow.devices import choose_device
from counterflow.jobs.labelling import label_footage, plan_labelling
from counterflow.media.folders import find_material, find_videos
from counterflow.media.images import load_photos
from counterflow.methods.cwm.model import CwmModel
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.predictor_recipe import PredictorRecipe
from counterflow.methods.cwm.probe_recipe import ProbeRecipe
from counterflow.methods.cwm.training_config import PredictorTraining, ProbeTraining
from counterflow.methods.fast.config import TrackerTraining
from counterflow.methods.fast.network import FastNetwork
from counterflow.methods.fast.recipe import TrackerRecipe
from counterflow.methods.mmcc.config import MmccTraining
from counterflow.methods.mmcc.dataset import find_stories
from counterflow.methods.mmcc.network import MmccNetwork
from counterflow.methods.mmcc.nodes import Reader
from counterflow.methods.mmcc.recipe import MmccRecipe
from counterflow.methods.mosi.config import MosiTraining
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.mosi.recipe import MosiRecipe
from counterflow.methods.sdm.config import SdmTraining
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.methods.sdm.recipe import SdmRecipe
from counterflow.methods.sea_raft.config import SeaRaftTraining
from counterflow.methods.sea_raft.network import SeaRaft
from counterflow.methods.sea_raft.recipe import SeaRaftRecipe
from counterflow.methods.w2rep.config import W2RepTraining
from counterflow.methods.w2rep.network import W2RepNetwork
from counterflow.methods.w2rep.recipe import W2RepRecipe
from counterflow.training.config import FootageConfig, LabelConfig
from counterflow.training.distributed import process_group, rank, rank_count, wait_for_peers
from counterflow.training.loop import Recipe, Report, train
from counterflow.training.material import Material
from counterflow.utils.errors import InputError
from counterflow.utils.model_names import split_name
from counterflow.utils.progress import Progress

SHOT_FRAMES = 128


@dataclass(frozen=True)
class Job:
    """Where a run goes, where it starts from, and who hears of its progress."""

    out: Path
    init: str | None = None
    device: str = "auto"
    report: Report | None = None

    def start(self, kind: type[Network]) -> Network | None:
        return load_network(self.init, kind) if self.init else None

    def run(self, recipe: Recipe) -> Path:
        recipe.origin["starting weights"] = self.init
        return train(recipe, recipe.config.loop, self.out, self.device, self.report)

    def teach(self, kind: type[nn.Module], make: Callable[..., Recipe], config: Any, *material: Any) -> Path:
        """Run the recipe `make(config, *material)`. The sizes of any starting weights replace the config's."""
        start = self.start(kind)
        recipe = make(replace(config, model=start.config) if start else config, *material)
        if start:
            recipe.model.load_state_dict(start.state_dict())
        return self.run(recipe)


def teach_tracker(config: TrackerTraining, photos: Path, job: Job) -> Path:
    """Train `fast` on pseudo-motion, and return the path of its weights."""
    return teach_student(config, Material(read_photos(photos), None), job)


def teach_student(config: TrackerTraining | SeaRaftTraining, material: Material, job: Job) -> Path:
    if isinstance(config, TrackerTraining):
        return job.teach(FastNetwork, TrackerRecipe, config, material)
    return job.teach(SeaRaft, SeaRaftRecipe, config, material)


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
    if start := job.start(CwmNetwork):
        config = replace(config, model=replace(start.predictor.config, scale=config.model.scale))
    recipe = PredictorRecipe(config, read_material(data, config.footage, config.data.real_share == 1))
    recipe.origin["kind of mask"] = config.masks.mask
    if start:
        recipe.model.predictor.load_state_dict(start.predictor.state_dict())
    return job.run(recipe)


def teach_probe(config: ProbeTraining, data: Sequence[Path], predictor: str, job: Job) -> Path:
    frozen = load_network(predictor, CwmNetwork).predictor.train()
    recipe = ProbeRecipe(config, read_material(data, config.footage, config.data.real_share == 1), frozen)
    recipe.origin["predictor"] = fingerprint(predictor)
    return job.run(recipe)


def teach_mosi(config: MosiTraining, data: Sequence[Path], job: Job) -> Path:
    return job.teach(MosiNetwork, MosiRecipe, config, read_material(data, FootageConfig()))


def teach_w2rep(config: W2RepTraining, data: Sequence[Path], job: Job) -> Path:
    return job.teach(W2RepNetwork, W2RepRecipe, config, read_material(data, config.footage, config.real_share == 1))


def teach_sdm(config: SdmTraining, data: Sequence[Path], job: Job) -> Path:
    material = read_material(data, config.footage, config.real_share == 1)
    return job.teach(SdmNetwork, SdmRecipe, config, material, job.out / "features")


def teach_mmcc(config: MmccTraining, data: Sequence[Path], whisper: str, job: Job, progress: Progress | None) -> Path:
    """Stories that a table marks for testing are left out."""
    start, stories = job.start(MmccNetwork), [story for story in find_stories(data) if not story.held_out]
    with process_group(choose_device(job.device)) as device:
        reader = Reader(start.config if start else config.model, whisper, device)
        if rank_count() > 1:  # each fills in its share of the stash, which all then read
            with suppress(InputError):
                reader.read_each(stories[rank() :: rank_count()], progress)
            wait_for_peers()
        return replace(job, device=str(device)).teach(
            MmccNetwork, MmccRecipe, config, reader.read_each(stories, progress)
        )


def read_photos(folder: Path) -> torch.Tensor:
    return torch.from_numpy(load_photos(find_material([folder])[0], str(folder)))


def fingerprint(model: str) -> str:
    """A model's options and the checksum of its weights, or its name if it has no file."""
    name, options = split_name(model)
    path = weights_path(name)
    return f"{zlib.crc32(path.read_bytes())}:{options}" if path.is_file() else model


def read_material(data: Sequence[Path], footage: FootageConfig, needs_video: bool = False) -> Material:
    if not data:
        raise InputError("name a folder of videos or photographs")
    photos, videos = find_material(data)
    if not videos and (needs_video or not photos):
        raise InputError(f"found no {'videos' if photos else 'videos or photographs'} in {', '.join(map(str, data))}")
    stills = torch.from_numpy(load_photos(photos, "the data")) if len(photos) > 1 or not videos else None
    try:
        return Material(stills, Footage(videos, footage, SHOT_FRAMES))
    except InputError:
        if stills is None or needs_video:
            raise
        return Material(stills, None)
