"""Training SEA-RAFT from sparse labels."""

import torch
from torch import Tensor

from counterflow.data.batches import ClipBatch
from counterflow.data.labels import MAX_TOLERANCE
from counterflow.data.training_data import DataSplit
from counterflow.devices import mixed_precision
from counterflow.layers.sampling import sample_patches
from counterflow.methods.sea_raft.config import SeaRaftTraining
from counterflow.methods.sea_raft.network import Estimate, SeaRaft
from counterflow.synth.dice import Dice
from counterflow.training.material import MaterialRecipe

DISCOUNT = 0.85  # of each estimate's loss against the next one's


class SeaRaftRecipe(MaterialRecipe):
    kind = "sea-raft"
    build = SeaRaft
    model: SeaRaft
    config: SeaRaftTraining

    def forward(self, seed: int, step: int) -> dict[str, Tensor]:
        estimates, label, usable = self._forward_batch(seed, self.train_split(step))
        losses = [DISCOUNT**age * estimate.nll(label).mean(-1) for age, estimate in enumerate(estimates[::-1])]
        return {"surprise": (torch.stack(losses).sum(0) * usable).sum() / usable.sum().clamp(min=1)}

    def check(self) -> dict[str, float]:
        split, errors = self.val_split(), []
        for seed in range(self.config.check_batches):
            estimates, label, usable = self._forward_batch(seed, split)
            errors.append(torch.stack([estimates[-1].flow - label, label], 1)[usable].norm(dim=-1))
        error, unmoved = torch.cat(errors).T
        return {"median_error": error.median().item(), "median_error_of_no_motion": unmoved.median().item()}

    def _forward_batch(self, seed: int, split: DataSplit) -> tuple[list[Estimate], Tensor, Tensor]:
        """Every estimate at the labelled points, their labels [N,2], and which of those can be trusted."""
        config, rng = self.config, Dice(seed, self.device)
        batch = ClipBatch(rng, split, config.pairs, 3, config.size, 4, config.real_share, config.exact_labels)
        scene, _, labels = batch.sample_queries(
            config.marked, lambda *shape: torch.ones(shape, device=self.device).long()
        )
        with mixed_precision(self.device):
            source, target = (self.model.encode(batch.frames[:, time]) for time in (1, 2))
            dense = self.model(source, target, every_step=True)
        sampled = [Estimate(*(sample_patches(part, scene, labels.xy[1], 1)[:, 0, 0] for part in one)) for one in dense]
        return sampled, labels.xy[2] - labels.xy[1], labels.tolerance[2] < MAX_TOLERANCE
