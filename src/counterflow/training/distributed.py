"""Collective operations among the processes that `torchrun` started. Alone, each does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

# Optimisers import this lazily. Imported while a group exists, its default arguments keep that group alive, and
# gloo's threads then outlive Python and can abort the process at exit.
import torch.distributed.nn

from counterflow.utils.torchrun import ranks

TIMEOUT = timedelta(days=1)  # ranks wait for one another after labelling, whose shards are uneven


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Join the other ranks, if there are any, and yield this process's own device."""
    if ranks().world_size == 1 or dist.is_initialized():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", ranks().local_rank)
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield device
        barrier()  # torchrun stops every rank if one fails on its way out, and rank 0 may still be saving
    finally:
        dist.destroy_process_group()


def barrier() -> None:
    if dist.is_initialized():
        dist.barrier()


def broadcast(value: float, device: torch.device) -> float:
    """Rank 0's `value`."""
    if not dist.is_initialized():
        return value
    dist.broadcast(shared := torch.tensor(value, device=device), 0)
    return shared.item()
