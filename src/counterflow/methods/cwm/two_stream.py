"""The paper's flow-conditioned predictor: one stream of frame 0's patches, and one of the few that have a flow.

Attributes have the names of the authors' checkpoint.
"""

import torch
from torch import Tensor, nn

from counterflow.layers.colours import normalise
from counterflow.layers.transformer import Mlp, PatchEmbed, attend, gather_tokens, layer_norm, sinusoids, xavier_linears
from counterflow.methods.cwm.config import PredictorConfig
from counterflow.methods.cwm.masks import mask_pixels
from counterflow.methods.cwm.predictor import assemble

EXCHANGE_EVERY = 4  # blocks


class Stream(nn.Module):
    """A transformer block in two halves, so that cross-attention can come between them."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.mlp = heads, Mlp(width)
        self.self_attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.norm_before_self_attn, self.norm_before_mlp = layer_norm(width), layer_norm(width)

    def attention(self, tokens: Tensor) -> Tensor:
        query, key, value = self.self_attn["qkv"](self.norm_before_self_attn(tokens)).chunk(3, -1)
        return tokens + self.self_attn["proj"](attend(query, key, value, self.heads))

    def feed_forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.mlp(self.norm_before_mlp(tokens))


class CrossAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cross_attn = nn.ModuleDict(
            {"qkv": nn.ModuleDict({part: nn.Linear(width, width) for part in "qkv"}), "proj": nn.Linear(width, width)}
        )
        for part in "qkv":
            self.add_module(f"norm_before_cross_attn_{part}", layer_norm(width))

    def forward(self, tokens: Tensor, other: Tensor) -> Tensor:
        query, key, value = (
            self.get_submodule(f"cross_attn.qkv.{part}")(self.get_submodule(f"norm_before_cross_attn_{part}")(source))
            for part, source in zip("qkv", (tokens, other, other), strict=True)
        )
        return tokens + self.cross_attn["proj"](attend(query, key, value, heads=1))


class TwoStreamBlock(nn.Module):
    def __init__(self, width: int, heads: int, attends: bool, exchanges: bool) -> None:
        super().__init__()
        self.self_attn_layers_primary = Stream(width, heads)
        self.self_attn_layers_secondary = Stream(width, heads) if exchanges else None
        self.cross_attn_secondary_onto_primary_layers = CrossAttention(width) if attends else None
        self.cross_attn_primary_onto_secondary_layers = CrossAttention(width) if exchanges else None

    def forward(self, primary: Tensor, secondary: Tensor) -> tuple[Tensor, Tensor]:
        own, other = self.self_attn_layers_primary, self.self_attn_layers_secondary
        primary = own.attention(primary)
        if other:
            secondary = other.attention(secondary)
        if attend_to_secondary := self.cross_attn_secondary_onto_primary_layers:
            primary = attend_to_secondary(primary, secondary)
        primary = own.feed_forward(primary)
        if other and (attend_to_primary := self.cross_attn_primary_onto_secondary_layers):
            secondary = attend_to_primary(other.feed_forward(secondary), primary)
        return primary, secondary


class Blocks(nn.Module):
    def __init__(self, blocks: list[TwoStreamBlock]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    def forward(self, primary: Tensor, secondary: Tensor) -> tuple[Tensor, Tensor]:
        for block in self.blocks:
            primary, secondary = block(primary, secondary)
        return primary, secondary


class Encoder(nn.Module):
    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.patch_embed_primary = PatchEmbed(3, config.width, config.patch)
        self.patch_embed_secondary = PatchEmbed(5, config.width, config.patch)
        exchanges = [number % EXCHANGE_EVERY == 0 for number in range(config.depth)]
        self.two_stream_transformer = Blocks(
            [TwoStreamBlock(config.width, config.heads, exchange, exchange) for exchange in exchanges]
        )
        self.primary_norm, self.secondary_norm = layer_norm(config.width), layer_norm(config.width)


class Decoder(Blocks):
    def __init__(self, config: PredictorConfig) -> None:
        width, depth = config.decoder_width, config.decoder_depth
        blocks = [TwoStreamBlock(width, config.decoder_heads, n < 2, n == 0 and depth > 1) for n in range(depth)]
        super().__init__(blocks)
        layers = {"norm_primary": layer_norm(width), "head_primary": nn.Linear(width, 3 * config.patch**2)}
        self.output_layers = nn.ModuleDict(layers)


class TwoStreamPredictor(nn.Module):
    encoder_positions: Tensor
    decoder_positions: Tensor

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config, narrow = config, config.decoder_width
        self.encoder, self.decoder = Encoder(config), Decoder(config)
        self.encoder_to_decoder_primary = nn.Linear(config.width, narrow, bias=False)
        self.encoder_to_decoder_secondary = nn.Linear(config.width, narrow, bias=False)
        self.mask_token_primary = nn.Parameter(torch.zeros(1, 1, narrow), requires_grad=False)  # stored, never used
        self.mask_token_secondary = nn.Parameter(torch.zeros(1, 1, narrow))
        self.register_buffer("encoder_positions", sinusoids(config.grid**2, config.width), persistent=False)
        self.register_buffer("decoder_positions", sinusoids(config.grid**2, narrow), persistent=False)
        xavier_linears(self)

    def forward(self, source: Tensor, patches: Tensor, flow: Tensor) -> Tensor:
        """Frame 1 as RGB, from normalised frame 0 [B,3,L,L] and the `flow` [B,n,2] of its `patches` [B,n]."""
        grid, encoder = self.config.grid, self.encoder
        source = normalise(source)[:, None]  # a second time, as the authors' code does
        field = _scatter(flow.new_zeros(len(flow), grid * grid, 2), patches, flow).mT.unflatten(2, (grid, grid))
        with_flow = torch.cat([source, mask_pixels(field, self.config.patch).transpose(1, 2)], 2)
        primary = encoder.patch_embed_primary(source) + self.encoder_positions
        secondary = gather_tokens(encoder.patch_embed_secondary(with_flow) + self.encoder_positions, patches)
        primary, secondary = encoder.two_stream_transformer(primary, secondary)

        primary = self.encoder_to_decoder_primary(encoder.primary_norm(primary))
        secondary = self.encoder_to_decoder_secondary(encoder.secondary_norm(secondary))
        secondary = _scatter(self.mask_token_secondary.expand_as(primary), patches, secondary.float())
        primary, _ = self.decoder(primary + self.decoder_positions, secondary + self.decoder_positions)
        norm, head = self.decoder.output_layers.values()
        return assemble(head(norm(primary)).float(), grid)


def _scatter(tokens: Tensor, index: Tensor, values: Tensor) -> Tensor:
    return tokens.scatter(1, index[..., None].expand_as(values), values)
