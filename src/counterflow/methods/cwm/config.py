"""Settings of Opt-CWM's networks and of its counterfactual program."""

from dataclasses import dataclass
from typing import Literal

from counterflow.utils.errors import ConfigError, check_at_least

MaskKind = Literal["factored", "tube", "random"]
TRANSPORT_PATCH = 4


@dataclass(frozen=True, kw_only=True)
class PredictorConfig:
    """The defaults are the paper's base predictor."""

    form: Literal["vit", "transport"] = "vit"
    """The paper's transformer, or the compact network that moves frame 0's pixels."""
    size: int = 256
    """Side of the input, in pixels."""
    scale: int = 1
    """Run on an input this many times larger. 2 is the paper's 512 mode."""
    patch: int = 8
    width: int = 768
    depth: int = 12
    heads: int = 12
    decoder_width: int = 768
    decoder_depth: int = 12
    decoder_heads: int = 12

    def __post_init__(self) -> None:
        check_at_least(self, patch=1, size=4 * self.patch, scale=1, width=4, depth=1, heads=1)
        check_at_least(self, decoder_width=4, decoder_depth=1, decoder_heads=1)
        if self.form == "transport" and (self.patch != TRANSPORT_PATCH or self.size % 16):
            raise ConfigError(f"the transport form needs a patch of {TRANSPORT_PATCH} and a size that 16 divides")
        if self.size % self.patch:
            raise ConfigError(f"a patch of {self.patch} does not divide a size of {self.size}")
        stacks = (self.width, self.heads), (self.decoder_width, self.decoder_heads)
        if self.form == "vit" and any(width % heads or width % 2 for width, heads in stacks):
            raise ConfigError(f"each width must be even, and a multiple of its number of heads, unlike {stacks}")

    @property
    def side(self) -> int:
        return self.size * self.scale

    @property
    def grid(self) -> int:
        return self.side // self.patch


@dataclass(frozen=True, kw_only=True)
class ProbeConfig:
    probe_side: int = 20
    """Side of the learned probe, in pixels of the predictor's input."""
    probe_width: int = 512
    """Width of the MLP that shapes it."""
    amplitude: float = 1.0
    """The most that it can add to a normalised pixel."""

    def __post_init__(self) -> None:
        check_at_least(self, probe_side=4, probe_width=2, amplitude=0.01)


@dataclass(frozen=True, kw_only=True)
class ProgramConfig:
    """How a predictor is probed. These are the options after a model's name, as in `cwm-small:masks=4`."""

    probe: Literal["learned", "red", "green"] = "learned"
    masks: int = 3
    zooms: int | None = 2  # None: until a crop is no larger than the predictor's input
    shrink: float = 0.75  # of the crop's side, from one zoom to the next
    hidden: float = 0.9  # share of frame 1's patches
    sharpness: float = 200.0  # of the softmax behind the soft location
    occluded_below: float = 0.05
    square: int | None = None  # side of a fixed probe; None is one patch
    painted: bool = True  # a fixed probe replaces the pixels, or else is added to them
    subpixel: bool = False  # resize with antialiasing, and read the soft location on the predictor's own grid
    chain: bool = False  # track from frame to frame, and not from the query frame to each
    guess: str | None = None  # a model that makes the first guess, so that only the last zoom runs
    scale: int | None = None  # replaces the predictor's own
    bfloat16: bool = True  # where the hardware has it
    memory_mb: int | None = None  # for the passes of one batch; None suits the device
    seed: int = 0

    def __post_init__(self) -> None:
        check_at_least(self, masks=1, zooms=0, shrink=0.1, hidden=0.2, sharpness=1, occluded_below=0)
        check_at_least(self, square=1, scale=1, memory_mb=1, seed=0)
        if not (self.hidden < 1 and self.shrink < 1):
            raise ConfigError("hidden and shrink must be below 1")
        if self.masks > 100 or (self.zooms or 0) > 20 or (self.scale or 1) > 4:
            raise ConfigError("the limits are 100 masks, 20 zooms and a scale of 4")


PROGRAM_PRESETS = {"paper": "masks=10,zooms=4,scale=2,shrink=0.75,hidden=0.9", "quick": "masks=1,zooms=0"}
PROGRAMS = {
    "vit": ProgramConfig(),
    "transport": ProgramConfig(
        masks=1, zooms=None, shrink=0.5, hidden=0.6, sharpness=5, occluded_below=0.5, subpixel=True
    ),
}
