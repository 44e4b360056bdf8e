"""Each representation's diagnostics on a user's data, beside a control."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from counterflow.drawing.sheets import Panel, colour_map
from counterflow.evaluation.intervals import Interval, mean_interval
from counterflow.jobs.train import read_material
from counterflow.media.folders import find_material, open_each
from counterflow.methods.mmcc import scores as mmcc
from counterflow.methods.mmcc.dataset import Story
from counterflow.methods.mmcc.network import MmccNetwork
from counterflow.methods.mmcc.nodes import Reader
from counterflow.methods.mosi import scores as mosi
from counterflow.methods.mosi.network import MosiNetwork
from counterflow.methods.sdm import scores as sdm
from counterflow.methods.sdm.clips import real_clips
from counterflow.methods.sdm.network import SdmNetwork
from counterflow.methods.w2rep import scores as w2rep
from counterflow.methods.w2rep.network import W2RepNetwork
from counterflow.synth.dice import Dice
from counterflow.training.config import FootageConfig
from counterflow.training.material import Supply
from counterflow.transfer.backbone import Backbone
from counterflow.utils.errors import InputError
from counterflow.utils.progress import Progress

Network = TypeVar("Network", bound=Backbone)
Columns = dict[str, dict[str, float]]
SHAPES = 256


def supply_for(network: Backbone, data: Sequence[Path]) -> Supply:
    footage = FootageConfig(frame_area=6 * network.config.side**2, memory_gb=2)
    return read_material(data, footage).whole(SHAPES, network.device)


def score_mosi(network: MosiNetwork, data: Sequence[Path], count: int) -> Columns:
    photos = supply_for(network, data).photos
    photos, videos = photos[:: max(1, len(photos) // count)][:count], find_material(data)[1]

    def score(one: MosiNetwork) -> dict[str, float]:
        scores = mosi.score_naming(one, photos) | mosi.score_sense(one, photos)
        if ratios := mosi.saliency_ratios(one, (video for _, video in open_each(videos, lambda video: video))):
            scores |= {"fixed_camera_videos": len(ratios), "median_map_on_moving_over_still": float(np.median(ratios))}
        return scores

    return _beside_untrained(network, score)


def score_w2rep(network: W2RepNetwork, data: Sequence[Path], count: int) -> tuple[Columns, list[Panel]]:
    """The scores, and for each kind of clip the similarity of every prediction to every frame."""
    supply, panels = supply_for(network, data), []

    def score(one: W2RepNetwork) -> dict[str, float]:
        scores = dict[str, float]()
        for kind, found in w2rep.identify_frames(one, supply, count).items():
            scores |= {f"{kind}_{name}": value for name, value in found.scores.items()}
            centred = 100 * (found.similarity - found.similarity.mean(1, keepdim=True)).numpy()
            caption = f"{'Trained' if one is network else 'Untrained'}, {kind}: up to {centred.max():.2f}"
            panels.append(Panel(caption, colour_map(centred, centred.min(), centred.max())))
        return scores | w2rep.score_order(one, supply, count) | w2rep.score_following(one, supply.photos[:count])

    return _beside_untrained(network, score), panels


def score_sdm(network: SdmNetwork, data: Sequence[Path], count: int) -> Columns:
    supply = supply_for(network, data)
    exam = sdm.make_exam(network, supply, count)
    real = (
        network.prepare(real_clips(Dice(0, network.device), supply, network.config, count // 8))
        if supply.reel
        else None
    )
    baselines = sdm.probe_tokens(sdm.baseline_tokens(exam), exam.paces)

    def score(one: SdmNetwork) -> dict[str, float]:
        tokens = sdm.read_tokens(one, exam.prepared)
        scores = sdm.probe_tokens(tokens | {"both": torch.cat(list(tokens.values()), 1)}, exam.paces) | baselines
        scores |= sdm.score_prediction(one, exam.prepared) | sdm.score_roles(one, exam, supply)
        return scores | {
            f"real_{name}": value for name, value in ({} if real is None else sdm.score_prediction(one, real)).items()
        }

    return _beside_untrained(network, score)


def score_mmcc(
    models: Sequence[tuple[MmccNetwork, Reader]], stories: Sequence[Story], progress: Progress | None
) -> list[dict[str, Interval]]:
    """A column for each model and, for two, their difference. Stories marked for training fit a baseline."""
    marked = any(story.held_out for story in stories)
    columns = []
    for network, reader in models:
        nodes = reader.read_each(stories, progress)
        tested = [one for one in nodes if one.story.held_out or not marked]
        training = [one for one in nodes if marked and not one.story.held_out]
        if not tested:
            raise InputError("none of the videos that are marked for testing can be used")
        scores = mmcc.score_order(network, tested) | mmcc.score_anticipation(network, tested, training)
        for name in [name for name in scores if f"{name}_by_similarity" in scores and not name.startswith("next")]:
            scores[f"{name}_over_similarity"] = np.subtract(scores[name], scores[f"{name}_by_similarity"]).tolist()
        columns.append(scores)
    if len(columns) == 2:
        columns.append({name: np.subtract(columns[0][name], columns[1][name]).tolist() for name in columns[0]})
    return [{name: mean_interval(column[name]) for name in sorted(column)} for column in columns]


def _beside_untrained(network: Network, score: Callable[[Network], dict[str, float]]) -> Columns:
    return {"trained": score(network), "untrained": score(network.untrained())}
