"""Small clips with known answers, and where the public test data is."""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from counterflow.catalog import METHODS

SHIPPED = {name: path for method in METHODS for name, path in method.weights.items()}
SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the public test data in ../shared")


def texture(height, width, shift=(0, 0), seed=0):
    """Random waves moved by exactly `shift` (x, y), wrapping round at the edges."""
    fy, fx = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    radius = np.hypot(fx, fy)
    spectrum = np.fft.fft2(np.random.default_rng(seed).normal(size=(3, height, width)))
    spectrum *= np.exp(-((radius / 0.25) ** 2)) / (radius + 0.02)
    waves = np.fft.ifft2(spectrum * np.exp(-2j * np.pi * (fx * shift[0] + fy * shift[1]))).real
    waves = 0.6 * waves.sum(0) + 0.4 * waves
    return (128 + 40 * (waves - waves.mean()) / waves.std()).clip(0, 255).round().astype(np.uint8).transpose(1, 2, 0)


def pan(length, height=96, width=128, speed=(1.5, -0.75), seed=0):
    return np.stack([texture(height, width, np.multiply(speed, time), seed) for time in range(length)])


def numbered(length):
    """Frames with their number drawn in binary stripes, over a picture that codecs can predict."""
    frames = pan(1, 48, 96).repeat(length, 0)
    bits = (np.arange(length)[:, None] >> np.arange(12)) & 1
    frames[:, :16] = 255 * bits.repeat(8, 1)[:, None, :, None]
    return frames


def read_number(rgb):
    return int((rgb[8, 4::8, 1] > 128) @ (1 << np.arange(12)))


def encode(path, frames, codec="libx264", pix_fmt="yuv420p", stamps=None, options=None, muxer=None, prepare=None):
    """Write `frames` at 25 per second, or at `stamps` in milliseconds."""
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, 25, options or {})
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt, context.bit_rate = pix_fmt, 2_000_000
        context.time_base = tick = Fraction(1, 1000 if stamps else 25)
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24" if pixels.ndim == 3 else pix_fmt)
            frame.pts, frame.time_base = stamps[number] if stamps else number, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def log(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
