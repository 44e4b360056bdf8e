"""Devices, precision and torch's global state."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from counterflow.utils.errors import InputError

CPU = torch.device("cpu")
SINGLE_THREADED = {"mps"}  # work on it from two threads at once kills the process
_SERIAL_LOCK, _DTYPE_LOCK = threading.RLock(), threading.Lock()
_saved_dtypes: list[torch.dtype] = []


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


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A block in which new networks get the same initial weights every time, and the caller's RNG is untouched."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """A block of model work, which the caller's autocast, default dtype and default device do not reach."""
    with ExitStack() as stack:
        if device.type in SINGLE_THREADED:
            stack.enter_context(_SERIAL_LOCK)
        if torch.get_default_device() != CPU:
            stack.enter_context(CPU)
        for block in (_default_float32(), torch.inference_mode(), full_precision(CPU), full_precision(device)):
            stack.enter_context(block)
        yield


@contextmanager
def _default_float32() -> Iterator[None]:
    """All threads share the default dtype, so of blocks that overlap, the last to end restores the caller's."""
    with _DTYPE_LOCK:
        _saved_dtypes.append(torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        with _DTYPE_LOCK:
            torch.set_default_dtype(_saved_dtypes.pop())
