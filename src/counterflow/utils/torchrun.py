"""This process's place among those that `torchrun` started. Alone, it is rank 0 of 1."""

import os
from typing import NamedTuple


class Ranks(NamedTuple):
    rank: int = 0
    world_size: int = 1
    local_rank: int = 0  # on this machine
    local_world_size: int = 1


def ranks() -> Ranks:
    return Ranks(**{name: int(os.environ[name.upper()]) for name in Ranks._fields if name.upper() in os.environ})
