"""The weights that the counterfactual program needs: a predictor, and perhaps a learned probe."""

from dataclasses import asdict, replace
from typing import Any

from torch import nn

from counterflow.methods.cwm.config import PredictorConfig, ProbeConfig
from counterflow.methods.cwm.predictor import Predictor
from counterflow.methods.cwm.probes import GaussianProbe
from counterflow.methods.cwm.transport import TransportPredictor
from counterflow.methods.cwm.vit import VitPredictor


def build_predictor(config: PredictorConfig) -> Predictor:
    return VitPredictor(config) if config.form == "vit" else TransportPredictor(config)


class CwmNetwork(nn.Module):
    def __init__(self, predictor: Predictor, probe: ProbeConfig | None = None) -> None:
        super().__init__()
        self.predictor, self.config = predictor, predictor.config
        self.probe = GaussianProbe(probe, predictor.token_width, predictor.config.scale) if probe else None

    def at_scale(self, scale: int | None) -> "CwmNetwork":
        """The same weights, for an input `scale` times their own size."""
        if scale is None or scale == self.config.scale:
            return self
        predictor = build_predictor(replace(self.config, scale=scale))
        network = CwmNetwork(predictor, self.probe.config if self.probe else None)
        network.load_state_dict(self.state_dict())
        return network

    def describe(self) -> dict[str, Any]:
        return {"predictor": asdict(self.config), "probe": self.probe and asdict(self.probe.config)}

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> "CwmNetwork":
        predictor, probe = description["predictor"], description["probe"]
        return cls(build_predictor(PredictorConfig(**predictor)), ProbeConfig(**probe) if probe else None)
