"""Transformer parts. Weights have the names that VideoMAE gave them, so that published checkpoints load."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

MLP_RATIO = 4


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, key_bias: Tensor | None = None) -> Tensor:
    """Attention over tokens [B,T,D]. `key_bias` [T] is added to each key's logits."""
    query, key, value = (rearrange(part, "b t (h d) -> b h t d", h=heads) for part in (query, key, value))
    bias = None if key_bias is None else key_bias.to(query.dtype).view(1, 1, 1, -1)
    return rearrange(F.scaled_dot_product_attention(query, key, value, bias), "b h t d -> b t (h d)")


def gather_tokens(tokens: Tensor, index: Tensor) -> Tensor:
    """From [B,T,D], the tokens at `index` [B,K]."""
    return tokens.take_along_dim(index[..., None], 1)


def sinusoids(count: int, width: int) -> Tensor:
    """The fixed position table [1,count,width] of Vaswani et al."""
    return sincos_encoding(torch.arange(count).double()[None, :, None], width).float()


def sincos_encoding(positions: Tensor, width: int, base: float = 10_000) -> Tensor:
    """Pairs of sine and cosine [...,width] for `positions` [...,A]. Each of the A axes gets an equal share."""
    share = width // positions.shape[-1]
    angle = positions[..., None] / base ** (torch.arange(0, share, 2).to(positions) / share)
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(-3)


def rotate(tokens: Tensor, table: Tensor) -> Tensor:
    """Rotary positions (Su et al., 2021): turn each pair of channels by the angle that `table` holds."""
    turn = torch.view_as_complex(table.unflatten(-1, (-1, 2)).flip(-1))
    return torch.view_as_real(torch.view_as_complex(tokens.float().unflatten(-1, (-1, 2))) * turn).flatten(-2)


def xavier_linears(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class PatchEmbed(nn.Module):
    def __init__(self, channels: int, width: int, patch: int) -> None:
        super().__init__()
        self.proj = nn.Conv3d(channels, width, (1, patch, patch), (1, patch, patch))

    def forward(self, frames: Tensor) -> Tensor:
        """From [B,T,C,H,W] to tokens [B,T*N,D]. Patches do not overlap, so this is one matrix product."""
        side = self.proj.kernel_size[1]
        patches = rearrange(frames, "b t c (h i) (w j) -> b (t h w) (c i j)", i=side, j=side)
        return F.linear(patches, self.proj.weight.flatten(1), self.proj.bias)


class Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(width, MLP_RATIO * width), nn.Linear(MLP_RATIO * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(F.gelu(self.fc1(tokens)))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.q_bias, self.k_bias, self.v_bias = (nn.Parameter(torch.zeros(width)) for _ in range(3))
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, key_bias: Tensor | None, wanted: Tensor | None, rotary: Tensor | None) -> Tensor:
        width = tokens.shape[-1]
        queried = tokens if wanted is None else gather_tokens(tokens, wanted)
        query = F.linear(queried, self.qkv.weight[:width], self.q_bias)
        key, value = F.linear(tokens, self.qkv.weight[width:], torch.cat([self.k_bias, self.v_bias])).chunk(2, -1)
        if rotary is not None:
            rotary = rotary.tile(self.heads)
            query = rotate(query, rotary if wanted is None else gather_tokens(rotary, wanted)).to(value.dtype)
            key = rotate(key, rotary).to(value.dtype)
        return self.proj(attend(query, key, value, self.heads, key_bias))


class CrossAttention(nn.Module):
    """Attention from `tokens` to `memory`, without the residual."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, layer_norm(width)
        self.q, self.kv, self.proj = nn.Linear(width, width), nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, tokens: Tensor, memory: Tensor) -> Tensor:
        key, value = self.kv(memory).chunk(2, -1)
        return self.proj(attend(self.q(self.norm(tokens)), key, value, self.heads))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.attn = layer_norm(width), SelfAttention(width, heads)
        self.norm2, self.mlp = layer_norm(width), Mlp(width)

    def forward(
        self, tokens: Tensor, key_bias: Tensor | None = None, wanted: Tensor | None = None, rotary: Tensor | None = None
    ) -> Tensor:
        """With `wanted` [B,K], only those tokens are computed; all are still attended to.

        `rotary` [B,T,D/heads] encodes the tokens' positions, from `sincos_encoding`.
        """
        attended = self.attn(self.norm1(tokens), key_bias, wanted, rotary)
        tokens = (tokens if wanted is None else gather_tokens(tokens, wanted)) + attended
        return tokens + self.mlp(self.norm2(tokens))


class Transformer(nn.Module):
    def __init__(self, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.norm = layer_norm(width)
        xavier_linears(self)

    def forward(self, tokens: Tensor, key_bias: Tensor | None = None, wanted: Tensor | None = None) -> Tensor:
        for block in self.blocks[:-1]:
            tokens = block(tokens, key_bias)
        return self.norm(self.blocks[-1](tokens, key_bias, wanted))
