"""The paper's predictor: a masked autoencoder over both frames' patches."""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from counterflow.devices import full_precision
from counterflow.layers.transformer import PatchEmbed, Transformer, gather_tokens, sinusoids, xavier_linears
from counterflow.methods.cwm.config import PredictorConfig
from counterflow.methods.cwm.predictor import Prediction, Predictor, assemble


class Encoder(Transformer):
    def __init__(self, config: PredictorConfig, tokens: int) -> None:
        super().__init__(config.width, config.depth, config.heads)
        self.patch_embed = PatchEmbed(3, config.width, config.patch)
        self.pos_embed = _small_random(1, tokens, config.width)


class Decoder(Transformer):
    def __init__(self, config: PredictorConfig) -> None:
        super().__init__(config.decoder_width, config.decoder_depth, config.decoder_heads)
        self.head = nn.Linear(config.decoder_width, 3 * config.patch**2)
        xavier_linears(self.head)


class VitPredictor(Predictor):
    shortcuts = True  # the benchmark turns them off, to time the plain way

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config, self.token_width = config, config.width
        self.bytes_per_pass = 2 * config.grid**2 * max(config.width, config.decoder_width) * 64
        tokens = 2 * (config.size // config.patch) ** 2
        self.encoder, self.decoder = Encoder(config, tokens), Decoder(config)
        self.encoder_to_decoder = nn.Linear(config.width, config.decoder_width)
        self.mask_token = _small_random(1, 1, config.width)
        self.pos_embed = nn.Parameter(sinusoids(tokens, config.decoder_width))

    def forward(self, frames: Tensor, hidden: Tensor) -> Prediction:
        grid, hidden = self.config.grid, hidden.flatten(1)
        patches, later = grid * grid, hidden[:, grid * grid :]
        encoded = self.encode(frames, hidden)
        if self.shortcuts:
            wanted = (~later).argsort(stable=True)[:, : int(later[0].sum())]
            pixels = self.decode(encoded, patches + wanted)
            blank = pixels.new_zeros(len(frames), patches, pixels.shape[-1])
            pixels = blank.scatter(1, wanted[..., None].expand_as(pixels), pixels)
        else:
            pixels = self.decode(encoded)[:, patches:] * later[..., None]
        return Prediction(assemble(pixels, grid), encoded[:, :patches].unflatten(1, (grid, grid)))

    def encode(self, frames: Tensor, hidden: Tensor) -> Tensor:
        """All tokens [B,2N,D], under `hidden` [B,2N]."""
        tokens = self.encoder.patch_embed(frames) + self._at_scale(self.encoder.pos_embed)
        if not self.shortcuts:
            return self.encoder(torch.where(hidden[..., None], self.mask_token, tokens))
        # Hidden tokens carry no position here, so they all stay equal. One stands for them, and counts as many.
        shown = int((~hidden[0]).sum())
        kept = gather_tokens(tokens, hidden.argsort(stable=True)[:, :shown])
        weight = F.pad(tokens.new_zeros(shown), (0, 1), value=math.log(hidden.shape[1] - shown))
        folded = self.encoder(torch.cat([kept, self.mask_token.expand(len(kept), -1, -1)], 1), weight)
        return gather_tokens(folded, torch.where(hidden, shown, (~hidden).cumsum(1) - 1))

    def decode(self, encoded: Tensor, wanted: Tensor | None = None) -> Tensor:
        """The pixels of the `wanted` [B,K] tokens, or of all."""
        tokens = self.decoder(self.encoder_to_decoder(encoded) + self._at_scale(self.pos_embed), wanted=wanted)
        with full_precision(tokens.device):  # two of these are subtracted
            return self.decoder.head(tokens.float())

    def _at_scale(self, table: Tensor) -> Tensor:
        if self.config.scale == 1:
            return table
        images = rearrange(table, "1 (t h w) d -> t d h w", t=2, h=self.config.size // self.config.patch)
        return rearrange(F.interpolate(images, self.config.grid, mode="bicubic"), "t d h w -> 1 (t h w) d")


def _small_random(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=0.02, a=-0.02, b=0.02))
