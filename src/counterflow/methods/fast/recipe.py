"""Teaching the fast tracker from pseudo-motion alone.

It does in training the three things that it does in use: it follows points, carrying its own mistakes from
frame to frame; it matches points across a gap; and it retries the doubtful ones on look-alikes.
"""

import zlib
from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.methods.fast.config import TrackerTraining
from counterflow.methods.fast.lessons import Labels, make_lesson
from counterflow.methods.fast.losses import distinctness_loss, point_losses
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, Trace, Workings
from counterflow.methods.fast.recovery import candidates
from counterflow.methods.fast.search import MIDDLE
from counterflow.synth.dice import Dice
from counterflow.synth.shapes import random_shapes
from counterflow.training.loop import Recipe

REACH = 46.0  # pixels from the guess that the coarsest level can see


class Attempt(NamedTuple):
    trace: Trace
    guess: Tensor
    workings: Workings
    truth: Tensor
    visible: Tensor

    @property
    def estimate(self) -> Estimate:
        return self.workings.estimate


class TrackerRecipe(Recipe):
    kind = "fast"
    model: FastNetwork
    config: TrackerTraining
    photos: Tensor
    shapes: Tensor

    def __init__(self, config: TrackerTraining, photos: Tensor) -> None:
        """`photos` is uint8 [*,3,S,S]. One in twenty is kept for the held-out check."""
        super().__init__()
        self.config = config
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(config.loop.seed)
            self.model = FastNetwork(config.model)
        self.origin = {"photographs": zlib.crc32(photos.cpu().contiguous().numpy().data)}
        self.held_out = max(1, len(photos) // 20)
        self.register_buffer("photos", photos, persistent=False)
        dice = Dice(config.loop.seed)
        shapes = torch.cat([random_shapes(dice, 32) for _ in range(config.shapes // 32)])
        self.register_buffer("shapes", shapes, persistent=False)

    def forward(self, seed: int) -> dict[str, Tensor]:
        attempts, distinctness = self._practise(seed, self.photos[self.held_out :])
        marks = [point_losses(attempt.workings, attempt.truth, attempt.visible) for attempt in attempts]
        return {name: torch.cat([mark[name] for mark in marks]).mean() for name in marks[0]} | {"looks": distinctness}

    def check(self) -> dict[str, float]:
        seeds = range(self.config.check_batches)
        first_tries = [one for seed in seeds for one in self._practise(seed, self.photos[: self.held_out])[0][:-1]]
        error = torch.cat([(one.estimate.xy - one.truth)[one.visible] for one in first_tries]).norm(dim=-1)
        unmoved = torch.cat([(one.guess - one.truth)[one.visible] for one in first_tries]).norm(dim=-1)
        correct = torch.cat([(one.estimate.seen > 0) == one.visible for one in first_tries])
        return {
            "median_error": error.median().item(),
            "median_error_of_guess": unmoved.median().item(),
            "within_2px": (error < 2).float().mean().item(),
            "visibility_accuracy": correct.float().mean().item(),
        }

    def _practise(self, seed: int, photos: Tensor) -> tuple[list[Attempt], Tensor]:
        dice = Dice(seed, photos.device)
        lesson = make_lesson(dice, photos, self.shapes, self.config)
        pyramid = self.model.encode([lesson.frames.flatten(0, 1)] * 2)
        followed, matched = self._follow(dice, pyramid, lesson.followed), self._match(dice, pyramid, lesson.matched)
        last = self.config.frames - 1
        last_features = [cells[last :: self.config.frames] for cells in pyramid.features]
        retried = self._retry(dice, pyramid, last_features, [followed[-1], matched])
        looks = matched.trace.query_cells[:, :, MIDDLE]
        distinctness = distinctness_loss(looks, last_features, lesson.matched.scene, matched.truth, matched.visible)
        return [*followed, matched, retried], distinctness

    def _follow(self, dice: Dice, pyramid: Pyramid, labels: Labels) -> list[Attempt]:
        """Track from frame 1, as if the points that were asked for long ago had been followed that far."""
        count, first = len(labels.scene), labels.scene * self.config.frames
        trace = self._start(pyramid, labels)
        # A tracker seldom takes a view of a hidden point: mostly it keeps an older one.
        has_view = (labels.asked == 0) & (labels.visible[1] | dice.chance(0.25, count))
        drift = dice.log_uniform(0.06, 3, count) * has_view
        slip = (drift * (0.8 * dice.normal(count)).exp())[:, None] * dice.direction(count)
        xy = labels.xy[1] + slip
        cells, support, patches = self.model.describe(
            pyramid, first + torch.where(has_view, 1, labels.asked), torch.where(has_view[:, None], xy, trace.xy)
        )
        trace = trace._replace(recent_cells=cells, recent_support=support, recent_patches=patches, xy=xy, drift=drift)

        attempts: list[Attempt] = []
        for time in range(2, self.config.frames):
            if attempts:
                trace = self.model.advance(trace, attempts[-1].estimate, pyramid, first + time - 1)
            # A jolt to the guess stands in for one to the camera.
            jolt = dice.log_uniform(2, REACH, count) * dice.chance(0.3, count)
            guess = trace.xy + trace.velocity + jolt[:, None] * dice.direction(count)
            workings = self.model.locate(trace, pyramid, first + time, guess)
            attempts.append(Attempt(trace, guess, workings, labels.xy[time], labels.visible[time]))
        return attempts

    def _match(self, dice: Dice, pyramid: Pyramid, labels: Labels) -> Attempt:
        count, trace = len(labels.scene), self._start(pyramid, labels)
        panned = labels.xy[-1] + dice.uniform(0, 1.3 * REACH, count, 1) * dice.direction(count)
        guess = torch.where(dice.chance(0.5, count, 1), panned, trace.xy)
        workings = self.model.locate(trace, pyramid, (labels.scene + 1) * self.config.frames - 1, guess)
        return Attempt(trace, guess, workings, labels.xy[-1], labels.visible[-1])

    def _retry(self, dice: Dice, pyramid: Pyramid, last_features: list[Tensor], attempts: list[Attempt]) -> Attempt:
        """Send the most doubtful points of each scene's last frame to one of their candidates."""
        scenes, each = self.config.scenes, self.config.retried
        traces, guesses, truths, visibles = [], [], [], []
        for attempt in attempts:
            doubt = (1 - attempt.estimate.seen.detach()).sigmoid().view(scenes, -1) + 0.01
            starts = torch.arange(scenes, device=dice.device)[:, None] * doubt.shape[1]
            chosen = (starts + dice.choose(doubt, each)).flatten()
            traces.append(attempt.trace.select(chosen))
            truths.append(attempt.truth[chosen])
            visibles.append(attempt.visible[chosen])
            with torch.no_grad():
                for scene, points in enumerate(chosen.view(scenes, each)):
                    features = [cells[scene] for cells in last_features]
                    places = candidates(attempt.trace.select(points), features, attempt.guess[points])
                    guesses.append(places[torch.arange(each), dice.index(places.shape[1], each)])
        trace, guess = Trace(*map(torch.cat, zip(*traces, strict=True))), torch.cat(guesses)
        scene_of = torch.arange(scenes, device=dice.device).repeat_interleave(each).repeat(len(attempts))
        workings = self.model.locate(trace, pyramid, (scene_of + 1) * self.config.frames - 1, guess, retry=True)
        return Attempt(trace, guess, workings, torch.cat(truths), torch.cat(visibles))

    def _start(self, pyramid: Pyramid, labels: Labels) -> Trace:
        xy = labels.xy[labels.asked, torch.arange(len(labels.asked))]
        return self.model.start(pyramid, labels.scene * self.config.frames + labels.asked, xy)
