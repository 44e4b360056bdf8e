from clips import python


def test_a_narrow_trunk_trains_in_float32():
    script = """
import torch
from counterflow.methods.sea_raft.config import PRESETS
from counterflow.methods.sea_raft.network import SeaRaft
network = SeaRaft(PRESETS["debug"].model)
for _ in range(30):
    network.encode(255 * torch.rand(2, 128, 128, 3)).features.square().mean().backward()
assert all(weight.grad.isfinite().all() for weight in network.fnet.parameters())
"""
    assert python("-c", script).returncode == 0  # in a process of its own, since the fault was a corrupt heap
