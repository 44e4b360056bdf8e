"""The library as a guest in other people's programs, and on devices that the tests cannot have."""

import threading
import time
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from clips import pan
from torch.utils._python_dispatch import TorchDispatchMode

import counterflow as cf
from counterflow import catalog, devices
from counterflow.evaluation.linear_probe import fit_regression
from counterflow.methods.baselines import NoMotion
from counterflow.tracking.dense import upsample_matches
from counterflow.tracking.threads import parallel_map

FRAMES = pan(3, 48, 64)


@contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def every_call(model):
    catalog._load_named.cache_clear()
    live = cf.Tracker(model)
    live.add([(30, 20)])
    results = [cf.track(FRAMES, [(1, 30, 20)], model=model), cf.match(*FRAMES[:2], [(30, 20)], model=model)]
    results += [live.step(frame) for frame in FRAMES]
    flow = [cf.flow(*FRAMES[:2], model=model).uv] if model != "cwm-small" else []
    return [result.xy for result in results] + flow


@pytest.mark.parametrize("model", ["fast", "cwm-small", "lucas-kanade", "dis"])
def test_the_callers_torch_settings_change_nothing_and_are_left_alone(model):
    expected, random_state = None, torch.get_rng_state()
    for setting in (nullcontext(), torch.autocast("cpu"), default_float64(), torch.device("meta"), torch.no_grad()):
        with setting:
            results = every_call(model)
        expected = expected or results
        assert all(map(np.array_equal, results, expected)) and all(xy.dtype == np.float32 for xy in results)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_single_threaded_device_never_works_on_two_threads_at_once(monkeypatch):
    class Watcher(NoMotion):
        busy, overlaps = threading.Lock(), 0

        def encode(self, rgb):
            if not self.busy.acquire(blocking=False):
                self.overlaps += 1
                return
            time.sleep(0.01)
            self.busy.release()

        def match(self, source, target, xy, guess=None):
            self.encode(None)
            return super().match(source, target, xy)

    cf.track(FRAMES.repeat(4, 0), [(30, 20)], model=(free := Watcher()))
    monkeypatch.setattr(devices, "SINGLE_THREADED", {"cpu"})
    cf.track(FRAMES.repeat(4, 0), [(30, 20)], model=(serial := Watcher()))
    assert free.overlaps > 0 == serial.overlaps

    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert set(parallel_map(lambda _: threading.get_ident(), range(4), torch.device("mps"))) == {threading.get_ident()}


class LikeMps(TorchDispatchMode):
    """Makes the meta device refuse what Apple's does. Copying from it to the CPU gives random numbers."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._to_copy.default and args[0].is_meta and kwargs.get("device") == devices.CPU:
            return torch.rand(args[0].shape)
        result = operation(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.is_meta:
            assert result.dtype != torch.float64
            assert "adaptive_avg_pool" not in str(operation) or args[0].shape[-1] % result.shape[-1] == 0
        return result


def test_flow_and_linear_probes_use_only_what_mps_has():
    with LikeMps():
        assert upsample_matches(*FRAMES[:2], torch.zeros(7, 9, 4, device="meta"))[0].is_meta
        assert fit_regression(torch.zeros(20, 3, device="meta"), torch.zeros(20, 2, device="meta")).weight.is_meta
