"""Teaching the fast tracker, from pseudo-motion and from a teacher's labels on real footage.

It does in training the three things that it does in use: it follows points, carrying its own mistakes from
frame to frame; it matches points across a gap; and it retries the doubtful ones on look-alikes.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.data.batches import Labels, Lesson
from counterflow.methods.fast.config import TrackerTraining
from counterflow.methods.fast.losses import distinctness_loss, point_losses
from counterflow.methods.fast.network import Estimate, FastNetwork, Pyramid, Trace, Workings
from counterflow.methods.fast.redetection import candidates
from counterflow.methods.fast.search import MIDDLE
from counterflow.synth.dice import Dice
from counterflow.training.material import MaterialRecipe, Supply

REACH = 46.0  # pixels from the guess that the coarsest level can see


class Attempt(NamedTuple):
    trace: Trace
    guess: Tensor
    workings: Workings
    truth: Tensor
    visible: Tensor
    slack: Tensor

    @property
    def estimate(self) -> Estimate:
        return self.workings.estimate


class TrackerRecipe(MaterialRecipe):
    kind = "fast"
    build = FastNetwork
    model: FastNetwork
    config: TrackerTraining

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        attempts, distinctness = self._practise(seed, self.material.training(step, self.config.shapes, self.device))
        marks = [point_losses(one.workings, one.truth, one.visible, one.slack) for one in attempts]
        return {name: torch.cat([mark[name] for mark in marks]).mean() for name in marks[0]} | {"looks": distinctness}

    def check(self) -> dict[str, float]:
        supply = self.material.held_out(self.config.shapes, self.device)
        tries = [one for seed in range(self.config.check_batches) for one in self._practise(seed, supply)[0][:-1]]
        rows = [(one.estimate.xy - one.truth, one.guess - one.truth, one.estimate.seen, *one[-2:]) for one in tries]
        miss, unmoved, seen, visible, slack = map(torch.cat, zip(*rows, strict=True))
        known = slack.isfinite()
        error, taught = miss[visible & known].norm(dim=-1), slack[visible & known] > 0
        scores = {
            "median_error": error.median(),
            "median_error_of_guess": unmoved[visible & known].norm(dim=-1).median(),
            "within_2px": (error < 2).float().mean(),
            "visibility_accuracy": ((seen > 0) == visible)[known].float().mean(),
        }
        if taught.any():
            scores["within_2px_of_teacher"] = (error[taught] < 2).float().mean()
        return {name: score.item() for name, score in scores.items()}

    def _practise(self, seed: int, supply: Supply) -> tuple[list[Attempt], Tensor]:
        config, dice = self.config, Dice(seed, self.device)
        shape = config.scenes, config.frames, config.size, config.cutouts
        lesson = Lesson(dice, supply, *shape, config.real_share, config.exact_labels)
        to_follow = lesson.pick_points(config.followed, lambda *shape: dice.chance(0.25, *shape).long())
        to_match = lesson.pick_points(config.matched, lambda *shape: dice.index(config.frames - 1, *shape))
        pyramid = self.model.encode([lesson.frames.flatten(0, 1)] * 2)
        followed, matched = self._follow(dice, pyramid, to_follow), self._match(dice, pyramid, to_match)
        last = self.config.frames - 1
        last_features = [cells[last :: self.config.frames] for cells in pyramid.features]
        retried = self._retry(dice, pyramid, last_features, [followed[-1], matched])
        looks = matched.trace.query_cells[:, :, MIDDLE]
        shows = matched.visible & matched.slack.isfinite()
        distinctness = distinctness_loss(looks, last_features, to_match.scene, matched.truth, shows)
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
            attempts.append(Attempt(trace, guess, workings, labels.xy[time], labels.visible[time], labels.slack[time]))
        return attempts

    def _match(self, dice: Dice, pyramid: Pyramid, labels: Labels) -> Attempt:
        count, trace = len(labels.scene), self._start(pyramid, labels)
        panned = labels.xy[-1] + dice.uniform(0, 1.3 * REACH, count, 1) * dice.direction(count)
        guess = torch.where(dice.chance(0.5, count, 1), panned, trace.xy)
        workings = self.model.locate(trace, pyramid, (labels.scene + 1) * self.config.frames - 1, guess)
        return Attempt(trace, guess, workings, labels.xy[-1], labels.visible[-1], labels.slack[-1])

    def _retry(self, dice: Dice, pyramid: Pyramid, last_features: list[Tensor], attempts: list[Attempt]) -> Attempt:
        """Send the most doubtful points of each scene's last frame to one of their candidates."""
        scenes, each = self.config.scenes, self.config.retried
        parts = []
        for attempt in attempts:
            doubt = (1 - attempt.estimate.seen.detach()).sigmoid().view(scenes, -1) + 0.01
            starts = torch.arange(scenes, device=dice.device)[:, None] * doubt.shape[1]
            chosen = (starts + dice.choose(doubt, each)).flatten()
            trace = attempt.trace.select(chosen)
            with torch.no_grad():
                places = candidates(trace, last_features, attempt.guess[chosen])
            guess = places.take_along_dim(dice.index(places.shape[1], len(chosen), 1, 1), 1)[:, 0]
            scene = chosen // doubt.shape[1]
            parts.append((scene, guess, attempt.truth[chosen], attempt.visible[chosen], attempt.slack[chosen], *trace))
        scene, guess, truth, visible, slack, *traced = map(torch.cat, zip(*parts, strict=True))
        trace = Trace(*traced)
        workings = self.model.locate(trace, pyramid, (scene + 1) * self.config.frames - 1, guess, retry=True)
        return Attempt(trace, guess, workings, truth, visible, slack)

    def _start(self, pyramid: Pyramid, labels: Labels) -> Trace:
        xy = labels.xy[labels.asked, torch.arange(len(labels.asked), device=self.device)]
        return self.model.start(pyramid, labels.scene * self.config.frames + labels.asked, xy)
