"""Training the fast tracker, on pseudo-motion and on a teacher's labels for real video.

Each batch covers the three things that it does in use: tracking, with its own errors carried from frame to frame;
matching across a gap; and re-detection of uncertain points among distractors.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import torch
from torch import Tensor

from counterflow.data.batches import BodyBatch, ClipBatch, Queries, join_queries
from counterflow.data.labels import TrackLabels
from counterflow.data.training_data import DataSplit, TrainingData, read_photos
from counterflow.methods.fast.config import TrackerTraining
from counterflow.methods.fast.losses import contrastive_loss, point_losses
from counterflow.methods.fast.network import FastNetwork, Pyramid, StageOutputs, TrackState
from counterflow.methods.fast.redetection import candidates
from counterflow.methods.fast.search import MIDDLE
from counterflow.synth.dice import Dice
from counterflow.training.config import Run
from counterflow.training.material import MaterialRecipe

SEARCH_RADIUS = 46.0  # pixels from the guess that the coarsest level can see


class Prediction(NamedTuple):
    track: TrackState
    guess: Tensor
    stages: StageOutputs
    labels: TrackLabels


class TrackerRecipe(MaterialRecipe):
    kind = "fast"
    build = FastNetwork
    model: FastNetwork
    config: TrackerTraining

    def __init__(self, config: TrackerTraining, data: TrainingData) -> None:
        super().__init__(config, data)
        self.num_shapes = config.shapes

    @classmethod
    def from_paths(cls, config: TrackerTraining, paths: Sequence[Path], run: Run) -> Self:
        return cls(config, TrainingData(read_photos(*paths), None))

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        predictions, contrastive = self._forward_batch(seed, self.train_split(step))
        losses = [point_losses(one.stages, *one.labels) for one in predictions]
        return {name: torch.cat([loss[name] for loss in losses]).mean() for name in losses[0]} | {"looks": contrastive}

    def check(self) -> dict[str, float]:
        batches = (self._forward_batch(seed, self.val_split())[0] for seed in range(self.config.check_batches))
        rows = [(*one.stages.estimate[:2], one.guess, *one.labels) for batch in batches for one in batch[:-1]]
        xy, visibility, guess, target_xy, visible, tolerance = map(torch.cat, zip(*rows, strict=True))
        known = tolerance.isfinite()
        error, from_teacher = (xy - target_xy)[visible & known].norm(dim=-1), tolerance[visible & known] > 0
        scores = {
            "median_error": error.median(),
            "median_error_of_guess": (guess - target_xy)[visible & known].norm(dim=-1).median(),
            "within_2px": (error < 2).float().mean(),
            "visibility_accuracy": ((visibility > 0) == visible)[known].float().mean(),
        }
        if from_teacher.any():
            scores["within_2px_of_teacher"] = (error[from_teacher] < 2).float().mean()
        return {name: score.item() for name, score in scores.items()}

    def _forward_batch(self, seed: int, split: DataSplit) -> tuple[list[Prediction], Tensor]:
        config, rng = self.config, Dice(seed, self.device)
        shape = config.scenes, config.frames, config.size, config.cutouts
        batches = [ClipBatch(rng, split, *shape, config.real_share, config.exact_labels)]
        batches += [BodyBatch(rng, split, 1, config.frames, config.size) for _ in range(config.body_scenes)]
        to_track = join_queries(batches, config.followed, lambda *shape: rng.chance(0.25, *shape).long())
        to_match = join_queries(batches, config.matched, lambda *shape: rng.index(config.frames - 1, *shape))
        pyramid = self.model.encode([torch.cat([batch.frames for batch in batches]).flatten(0, 1)] * 2)
        tracked, matched = self._track(rng, pyramid, to_track), self._match(rng, pyramid, to_match)

        last_features = [cells[config.frames - 1 :: config.frames] for cells in pyramid.features]
        redetected = self._redetect(rng, pyramid, last_features, [tracked[-1], matched])
        descriptors, (xy, visible, tolerance) = matched.track.query_cells[:, :, MIDDLE], matched.labels
        contrastive = contrastive_loss(descriptors, last_features, to_match.scene, xy, visible & tolerance.isfinite())
        return [*tracked, matched, redetected], contrastive

    def _track(self, rng: Dice, pyramid: Pyramid, queries: Queries) -> list[Prediction]:
        """Track from frame 1, as if the points whose query is on frame 0 had been tracked that far."""
        count, first, labels = len(queries.scene), queries.scene * self.config.frames, queries.labels
        track = self._start(pyramid, queries)
        # A tracker seldom takes a view of a hidden point: mostly it keeps an older one.
        has_view = (queries.frame == 0) & (labels.visible[1] | rng.chance(0.25, count))
        drift = rng.log_uniform(0.06, 3, count) * has_view
        xy = labels.xy[1] + (drift * (0.8 * rng.normal(count)).exp())[:, None] * rng.direction(count)
        cells, support, patches = self.model.describe(
            pyramid, first + torch.where(has_view, 1, queries.frame), torch.where(has_view[:, None], xy, track.xy)
        )
        track = track._replace(recent_cells=cells, recent_support=support, recent_patches=patches, xy=xy, drift=drift)

        predictions: list[Prediction] = []
        for time in range(2, self.config.frames):
            if predictions:
                track = self.model.advance(track, predictions[-1].stages.estimate, pyramid, first + time - 1)
            # Jitter on the guess stands in for camera shake.
            jitter = rng.log_uniform(2, SEARCH_RADIUS, count) * rng.chance(0.3, count)
            local = self.config.local_share > 0 and bool(rng.chance(self.config.local_share))
            guess = track.xy + track.velocity + jitter[:, None] * rng.direction(count) / (1 + local)
            stages = self.model.locate(track, pyramid, first + time, guess, local=local)
            predictions.append(Prediction(track, guess, stages, labels.at(time)))
        return predictions

    def _match(self, rng: Dice, pyramid: Pyramid, queries: Queries) -> Prediction:
        count, track, labels = len(queries.scene), self._start(pyramid, queries), queries.labels.at(-1)
        panned = labels.xy + rng.uniform(0, 1.3 * SEARCH_RADIUS, count, 1) * rng.direction(count)
        guess = torch.where(rng.chance(0.5, count, 1), panned, track.xy)
        stages = self.model.locate(track, pyramid, (queries.scene + 1) * self.config.frames - 1, guess)
        return Prediction(track, guess, stages, labels)

    def _redetect(self, rng: Dice, pyramid: Pyramid, features: list[Tensor], earlier: list[Prediction]) -> Prediction:
        """Send the least certain points of each scene's last frame to one of their candidates."""
        parts = []
        for prediction in earlier:
            weights = (1 - prediction.stages.estimate.visibility.detach()).sigmoid().view(len(features[0]), -1) + 0.01
            starts = torch.arange(len(weights), device=rng.device)[:, None] * weights.shape[1]
            chosen = (starts + rng.choose(weights, self.config.retried)).flatten()
            track = prediction.track.select(chosen)
            with torch.no_grad():
                positions = candidates(track, features, prediction.guess[chosen])
            guess = positions.take_along_dim(rng.index(positions.shape[1], len(chosen), 1, 1), 1)[:, 0]
            parts.append((chosen // weights.shape[1], guess, *prediction.labels.at(chosen), *track))
        scene, guess, *rest = map(torch.cat, zip(*parts, strict=True))
        labels, track = TrackLabels(*rest[:3]), TrackState(*rest[3:])
        stages = self.model.locate(track, pyramid, (scene + 1) * self.config.frames - 1, guess, retry=True)
        return Prediction(track, guess, stages, labels)

    def _start(self, pyramid: Pyramid, queries: Queries) -> TrackState:
        xy = queries.labels.xy[queries.frame, torch.arange(len(queries.frame), device=self.device)]
        return self.model.start(pyramid, queries.scene * self.config.frames + queries.frame, xy)
