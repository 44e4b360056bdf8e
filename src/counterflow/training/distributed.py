"""Working with the other processes that `torchrun` started. Alone, a process is rank 0 of 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

PATIENCE = timedelta(days=1)  # ranks wait for one another after labelling, whose shards are uneven


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Join the peers, if there are any, and yield this process's own device."""
    if "LOCAL_RANK" not in os.environ or dist.is_initialized():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield device
        wait_for_peers()  # torchrun stops every rank if one fails on its way out, and the first may still be saving
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def rank_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def wait_for_peers() -> None:
    if dist.is_initialized():
        dist.barrier()


def first_rank_value(value: float, device: torch.device) -> float:
    if not dist.is_initialized():
        return value
    shared = torch.tensor(value, device=device)
    dist.broadcast(shared, 0)
    return shared.item()
