"""Opt-CWM and its student against the outputs of the authors' code."""

import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from clips import SHARED, needs_shared
from safetensors.torch import load_file

from counterflow.data.training_data import TrainingData
from counterflow.layers.colours import normalise
from counterflow.methods.cwm import counterfactual, official
from counterflow.methods.cwm.config import PredictorConfig, ProbeConfig, ProgramConfig
from counterflow.methods.cwm.network import CwmNetwork
from counterflow.methods.cwm.predictor import assemble, resize
from counterflow.methods.cwm.probe_recipe import ProbeRecipe
from counterflow.methods.cwm.program import Program
from counterflow.methods.cwm.training_config import PROBE_PRESETS
from counterflow.methods.cwm.two_stream import TwoStreamPredictor
from counterflow.methods.cwm.vit import VitPredictor
from counterflow.methods.sea_raft.config import SeaRaftConfig
from counterflow.methods.sea_raft.model import MAX_CYCLE_ERROR, forward_backward_error
from counterflow.methods.sea_raft.network import SeaRaft

pytestmark = needs_shared
CONDITIONED_KEYS = "recon_cwm_model.two_stream_vmae."  # in the joint file
DATA = SHARED / "conformance"
CPU = torch.device("cpu")


def close(ours, theirs, tolerance=2e-4):
    torch.testing.assert_close(ours.float(), theirs.float(), atol=tolerance, rtol=0)


def settings():
    return json.loads((DATA / "tiny-config.json").read_text())


def shape_of(part, scale=1):
    encoder, decoder = (settings()[part][half].values() for half in ("encoder", "decoder"))
    names = ["width", "depth", "heads", "decoder_width", "decoder_depth", "decoder_heads"]
    sizes = dict(zip(names, [*encoder, *decoder], strict=True))
    return PredictorConfig(size=settings()[part]["image_size"], scale=scale, **sizes)


def tiny_network(scale=1):
    weights = load_file(DATA / "tiny-predictor.safetensors")
    network = CwmNetwork(VitPredictor(shape_of("predictor", scale)), ProbeConfig(probe_width=40))
    network.predictor.load_state_dict(official.under(weights, official.PREDICTOR_KEYS))
    network.probe.load_state_dict(official.under(weights, official.PROBE_KEYS))
    return network


def read_case(name):
    case = official.under(load_file(DATA / "tiny-cases.safetensors"), f"{name}.")
    return case, case["frames"].permute(0, 3, 1, 2) / 255


@pytest.mark.parametrize("name", ["single", "multi", "zoom", "highres"])
@torch.no_grad()
def test_every_stage_of_the_program(name):
    (case, frames), options = read_case(name), settings()["cases"][name]
    network = tiny_network(options["scale"])
    program = Program(network, ProgramConfig(masks=options["masks"], zooms=options["zooms"], bfloat16=False), CPU)
    grid = program.shape.grid
    for q, query in enumerate(case["queries"].flip(-1)):
        masks = case["masks"][:, q, None].unflatten(-1, (2, grid, grid)).bool()
        (stages,) = program.run(normalise(frames), query[None].float(), masks=masks)
        for s, (size, corners, clean_pass, outcome, xy) in enumerate(stages):
            in_crop = query - corners[0, 0]
            assert torch.equal(clean_pass.hidden[0].flatten(1), case["masks_used"][s, q].bool())
            assert in_crop.flip(-1).tolist() == case["stage_query"][s, q].tolist()
            assert (xy - corners[:, 1])[0].flip(-1).tolist() == case["stage_argmax"][s, q].tolist()
            if s:
                assert (stages[s - 1].xy - corners[:, 1])[0].flip(-1).tolist() == case["stage_guess"][s - 1, q].tolist()
            column, row = program._to_input(in_crop.float(), size) // 8
            tokens = clean_pass.tokens[0, :, row, column]
            close(network.probe.mlp(tokens), case["probe_raw"][s, q])
            close(torch.stack(network.probe.shape(tokens), -1), case["probe_params"][s, q])
            close(network.probe.render(network.probe.shape(tokens)), case["probe"][s, q])
            close(resize(outcome.difference[0].mean(0), size), case[f"difference{s}"][q], 2e-5)
            close(counterfactual.soft_location(outcome.heat(size), 200)[0].flip(-1), case["stage_soft"][s, q], 2e-2)
            close(program.strength(stages[s])[0], case["stage_score"][s, q], 2e-5)
        assert stages[-1].xy[0].flip(-1).tolist() == case["location"][q].tolist()
        assert (program.strength(stages[-1]) < program.config.occluded_below) == case["occluded"][q]
        if q < len(case.get("predicted", ())):
            close(stages[0].outcome.clean[0, 0], case["predicted"][q])
        if "probed_input" in case:
            close(stages[0].outcome.probed_source[0, 0], case["probed_input"][q])


@torch.no_grad()
def test_the_tokens_of_the_predictor():
    (case, frames), predictor = read_case("single"), tiny_network().predictor
    hidden = case["masks"][0, :, 0].bool()
    encoded = predictor.encode(normalise(frames).expand(len(hidden), -1, -1, -1, -1), hidden)
    close(encoded, case["encoder_out"])
    close(predictor.decode(encoded[:1]), case["head_out"])


def test_one_step_of_joint_training(monkeypatch):
    monkeypatch.setattr("counterflow.devices.has_fast_bfloat16", lambda device: False)
    (case, frames), network = read_case("joint"), tiny_network()
    config = replace(PROBE_PRESETS["paper"], model=network.probe.config, conditioned=shape_of("flow_conditioned"))
    recipe = ProbeRecipe(config, TrainingData(None, None), network.predictor)
    recipe.model.probe.load_state_dict(network.probe.state_dict())
    weights = load_file(DATA / "tiny-flow-conditioned.safetensors")
    recipe.conditioned.load_state_dict(official.under(weights, CONDITIONED_KEYS))
    patches = (case["patches"][:, 0] * 7 + case["patches"][:, 1]).long()
    attempt = recipe.reconstruct(frames[None], patches[None], case["masks"].bool().view(3, 1, 2, 8, 8))
    attempt.loss.backward()
    close(attempt.flow[0], case["flow"], 2e-2)
    close(attempt.frame, assemble(case["output"][None], 7), 1e-3)
    close(attempt.loss, case["loss"].squeeze())
    gradient = recipe.model.probe.mlp[6].weight.grad
    close(gradient, case["grad"], 1e-3)
    assert torch.cosine_similarity(gradient.flatten(), case["grad"].flatten(), 0) > 0.999


def official_shapes(name):
    rows = (line.split("\t") for line in (DATA / f"official-keys/{name}.tsv").read_text().splitlines()[1:])
    return {key: json.loads(shape) for key, shape in rows}


def shapes(module, prefix=""):
    return {prefix + key: list(value.shape) for key, value in module.state_dict().items()}


def test_full_size_keys_and_shapes():
    with torch.device("meta"):
        network = CwmNetwork(VitPredictor(official.PREDICTOR), official.PROBE)
        conditioned, student = TwoStreamPredictor(PROBE_PRESETS["paper"].conditioned), SeaRaft(SeaRaftConfig())
        assert shapes(VitPredictor(replace(official.PREDICTOR, scale=2))) == official_shapes("base")
    assert shapes(network.predictor) == official_shapes("base")
    joint = shapes(network.predictor, official.PREDICTOR_KEYS) | shapes(network.probe, official.PROBE_KEYS)
    assert joint | shapes(conditioned, CONDITIONED_KEYS) == official_shapes("opt_cwm")
    assert shapes(student) == official_shapes("distilled")


def weight_by_rule(key, shape):
    key = key.replace("downsample.1.", "bn3.")
    noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    if len(shape) > 1:
        value = 0.7 * noise / np.sqrt(np.prod(shape[1:]))
    elif key.endswith("running_var"):
        value = 1 + 0.1 * np.abs(noise)
    else:
        value = key.endswith("weight") + 0.1 * noise
    return torch.tensor(value / (8 if key.startswith("flow_head.2.") else 1)).float()


@torch.no_grad()
def test_the_distilled_student():
    case, network = load_file(DATA / "distilled-case.safetensors"), SeaRaft(SeaRaftConfig()).eval()
    network.load_state_dict({key: weight_by_rule(key, shape) for key, shape in official_shapes("distilled").items()})
    first, second = (network.encode(frame[None]) for frame in case["frames"])
    steps, (back,) = network(first, second, every_step=True), network(second, first)
    last = steps[-1]
    close(last.flow[0].permute(2, 0, 1), case["flow"])
    close(back.flow[0].permute(2, 0, 1), case["flow_backward"])
    close(torch.cat([step.flow for step in steps])[:, ::5, ::5].permute(0, 3, 1, 2), case["flow_steps"])
    close(last.info[0, ::5, ::5].permute(2, 0, 1), case["info"])
    close(last.nll(torch.tensor([-3, 2]))[0, ::5, ::5].permute(2, 0, 1), case["nll"])
    assert (
        (forward_backward_error(last.flow, back.flow)[0] > MAX_CYCLE_ERROR) != case["occluded"]
    ).float().mean() <= 0.001
