"""Settings of Opt-CWM's two training recipes."""

import random
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from counterflow.data.config import VideoConfig
from counterflow.methods.cwm.config import MaskKind, PredictorConfig, ProbeConfig
from counterflow.training.config import DEBUG_LOOP, LoopConfig, Run
from counterflow.utils.errors import ConfigError, check_at_least, check_at_most

MIN_HIDDEN = 0.1


@dataclass(frozen=True, kw_only=True)
class PairConfig:
    pairs: int = 8
    """Batch size of each process, in pairs of frames."""
    real_share: float = 0.4
    """Share of them that is real, if there are videos. The rest is pseudo-motion."""
    crop: Literal["zoom", "multiscale", "centre"] = "zoom"
    """How real pairs are cut: like the program's own zooms, or in one of the paper's two variants."""
    gap_seconds: float = 0.2
    """Time between the frames of a real pair. With zoom crops, the longest such time."""
    shapes: int = 1024
    """Different outlines for pseudo-motion's cut-outs."""
    check_batches: int = 8
    """Batches in the held-out check."""

    def __post_init__(self) -> None:
        check_at_least(self, pairs=1, real_share=0, gap_seconds=0.001, shapes=32, check_batches=1)
        check_at_most(self, real_share=1)


@dataclass(frozen=True, kw_only=True)
class MaskConfig:
    mask: MaskKind = "factored"
    """factored hides frame 1 only; tube hides the same patches of both frames; random, different ones."""
    hidden: float = 0.9
    """Share of a masked frame's patches that is hidden."""
    hidden_spread: float = 0.0
    """Each batch hides up to this much less."""

    def __post_init__(self) -> None:
        check_at_least(self, hidden=MIN_HIDDEN, hidden_spread=0)
        if self.hidden >= 1:
            raise ConfigError(f"hidden must be below 1, not {self.hidden}")

    def share(self, seed: int) -> float:
        return self.hidden - min(self.hidden_spread, self.hidden - MIN_HIDDEN) * random.Random(seed).random()


@dataclass(frozen=True, kw_only=True)
class PredictorTraining:
    loop: LoopConfig
    model: PredictorConfig
    data: PairConfig = PairConfig()
    masks: MaskConfig = MaskConfig()
    footage: VideoConfig = VideoConfig()
    loss: Literal["squared", "robust"] = "robust"
    """The paper's squared error, or one that is robust to changes of light and to unpredictable pixels."""
    smoothness: float = 0.3
    """Transport form: the weight of the smoothness loss, without which it copies from look-alikes."""
    specks: int = 24
    """Transport form: the most distractor spots on frame 0, which its matcher learns to ignore."""

    def __post_init__(self) -> None:
        check_at_least(self, smoothness=0, specks=0)


@dataclass(frozen=True, kw_only=True)
class ProbeTraining:
    loop: LoopConfig
    model: ProbeConfig
    conditioned: PredictorConfig
    data: PairConfig = PairConfig(pairs=3)
    masks: MaskConfig = MaskConfig()
    footage: VideoConfig = VideoConfig()
    loss: Literal["squared", "robust"] = "robust"
    """The paper's squared error, or one that is robust to changes of light and to unpredictable pixels."""
    points: int = 8
    """Flow vectors of each pair that the flow-conditioned predictor gets."""
    clip_points: bool = True
    """Clip each point's gradient, which the paper does not. A small batch then learns much sooner."""

    def __post_init__(self) -> None:
        check_at_least(self, points=1)
        if self.points > self.conditioned.grid**2:
            raise ConfigError(f"points must be at most {self.conditioned.grid**2}, one for each patch")


@dataclass(frozen=True, kw_only=True)
class ProbeRun(Run):
    init: ClassVar[None] = None  # type: ignore[misc]  # no option: a probe always starts afresh
    predictor: str = "cwm-small"
    """The frozen predictor: a model's name, or a path."""


COMPACT = PredictorConfig(
    form="transport", size=128, patch=4, width=64, depth=2, heads=4, decoder_width=40, decoder_depth=1, decoder_heads=4
)
_TINY = replace(COMPACT, size=48, width=24, depth=1, decoder_width=16)
_FEW = PairConfig(pairs=4, shapes=32, check_batches=2)
_PAPER = LoopConfig(steps=1, optimizer="adamw", weight_decay=0.05, save_every=2_500)

PREDICTOR_PRESETS = {
    "debug": PredictorTraining(loop=DEBUG_LOOP, model=_TINY, data=_FEW),
    "laptop": PredictorTraining(loop=LoopConfig(steps=6_000), model=COMPACT, masks=MaskConfig(hidden_spread=0.5)),
    # 800 epochs of Kinetics-400 at a batch of 4,096, which is 128 processes.
    "paper": PredictorTraining(
        loop=replace(_PAPER, steps=47_000, warmup_steps=2_350, learning_rate=2.4e-3),
        model=PredictorConfig(),
        data=PairConfig(pairs=32, real_share=1, crop="multiscale", gap_seconds=0.15),
        loss="squared",
    ),
}
PROBE_PRESETS = {
    "debug": ProbeTraining(
        loop=replace(DEBUG_LOOP, history=True),
        model=ProbeConfig(probe_side=6, probe_width=32, amplitude=8),
        conditioned=_TINY,
        data=_FEW,
    ),
    "laptop": ProbeTraining(
        loop=LoopConfig(steps=200, save_every=20, warmup_steps=10, learning_rate=2e-2, history=True),
        model=ProbeConfig(probe_side=6, probe_width=64, amplitude=8),
        conditioned=replace(COMPACT, width=32),
        masks=MaskConfig(hidden=0.8),
        points=12,
    ),
    # For 8 processes.
    "paper": ProbeTraining(
        loop=replace(_PAPER, steps=1_000_000, warmup_steps=100_000, learning_rate=1.875e-5),
        model=ProbeConfig(),
        conditioned=PredictorConfig(size=224, decoder_width=384, decoder_depth=4, decoder_heads=6),
        data=PairConfig(pairs=4, real_share=1, crop="centre", gap_seconds=0.5),
        loss="squared",
        clip_points=False,
    ),
}
