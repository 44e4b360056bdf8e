"""Choosing a device and a precision for this machine."""

import torch

from counterflow.utils.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """CUDA if there is one, else the CPU. Any other torch device can be named."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {name!r} is not available on this machine") from error


def vector(*values: float, device: torch.device) -> torch.Tensor:
    """A few numbers as a tensor. `torch.tensor` would first wait for all that a GPU has queued."""
    return torch.tensor(values).to(device, non_blocking=True)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulation is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.cpu.get_capabilities().get("avx512_bf16", False):
        return False
    # oneDNN does the work, and a build or ONEDNN_MAX_CPU_ISA can keep it from those instructions.
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """A block that runs in bfloat16 where that is faster."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_fast_bfloat16(device))


def full_precision(device: torch.device) -> torch.autocast:
    """A block within such a one, for positions and differences, which bfloat16 is too coarse for."""
    return torch.autocast(device.type, enabled=False)
