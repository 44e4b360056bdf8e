"""Pretrained encoders, fetched by name from Hugging Face or read from a folder, and never trained here."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from counterflow.devices import mixed_precision
from counterflow.layers.colours import standardise_rgb
from counterflow.utils.errors import InputError
from counterflow.utils.extras import require_extra

BATCH_PIXELS = 400_000
SENTENCE_BATCH_SIZE = 64


def load_pretrained(loader: str, name: str) -> Any:
    """`transformers.<loader>.from_pretrained(name)`, from safetensors alone, in float32 however it is stored."""
    require_extra("pretrained", name)
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {"use_safetensors": True, "dtype": torch.float32} if "Model" in loader else {}
    try:
        return getattr(transformers, loader).from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the pretrained model {name} ({str(error).splitlines()[0]})") from error


@cache
def frozen_model(name: str, device: torch.device, loader: str = "AutoModel") -> Any:
    with torch.inference_mode(False):
        return load_pretrained(loader, name).to(device).eval().requires_grad_(False)


@torch.no_grad()
def image_tokens(name: str, rgb: Tensor, blocks: Sequence[int] = ()) -> Tensor:
    """A DINOv2's tokens [...,1+P,D] for uint8 pictures [...,H,W,3]: the class token, then the patches.

    They are its last output, or the outputs of `blocks` (counted from 1) side by side.
    """
    model, parts = frozen_model(name, rgb.device), []
    registers = getattr(model.config, "num_register_tokens", 0)
    for batch in rgb.flatten(0, -4).split(max(1, BATCH_PIXELS // (rgb.shape[-3] * rgb.shape[-2]))):
        with mixed_precision(rgb.device):
            output = model(pixel_values=standardise_rgb(batch), output_hidden_states=bool(blocks))
        layers = [model.layernorm(output.hidden_states[block].float()) for block in blocks]
        tokens = torch.cat(layers or [output.last_hidden_state.float()], -1)
        parts.append(torch.cat([tokens[:, :1], tokens[:, 1 + registers :]], 1))
    return torch.cat(parts).unflatten(0, rgb.shape[:-3])


@torch.no_grad()
def sentence_vectors(name: str, sentences: Sequence[str], device: torch.device) -> Tensor:
    """A sentence-transformer's unit vectors [N,D]: the mean of each sentence's tokens."""
    model, tokenizer, parts = frozen_model(name, device), pretrained_processor("AutoTokenizer", name), []
    if len(tokenizer) < model.config.vocab_size / 2:  # transformers makes an empty one, and says nothing
        raise InputError(f"the vocabulary of {name} is missing")
    for start in range(0, len(sentences), SENTENCE_BATCH_SIZE):
        batch = list(sentences[start : start + SENTENCE_BATCH_SIZE])
        words = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        words = words.to(device)
        parts.append((model(**words).last_hidden_state * words["attention_mask"][..., None]).sum(1))
    return F.normalize(torch.cat(parts), dim=-1)


pretrained_processor = cache(load_pretrained)
