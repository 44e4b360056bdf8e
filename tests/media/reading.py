"""Writing awkward files, and reading them every way."""

import av
import numpy as np

import counterflow as cf


def read(source, **selection):
    """Every frame, after checking that each is the same backwards and after a seek."""
    forwards = np.stack([frame.rgb for frame in cf.open_video(source, **selection)])
    video = cf.open_video(source, **selection)
    for start in (len(forwards) // 2, len(forwards) - 1):
        assert np.array_equal(next(video.frames(start)).rgb, forwards[start])
    assert np.array_equal(list(video.backwards(len(forwards) - 1)), forwards[::-1])
    return forwards


def difference(a, b):
    return np.abs(np.asarray(a, float) - b).mean()


def encode_frames(path, arrays, form, codec, pix_fmt, options=None, prepare=None, rate=25):
    """Write `arrays` that are in the pixel format `form`, each passed through `prepare` as a PyAV frame."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options or {})
        context = stream.codec_context
        for number, array in enumerate(arrays):
            frame = av.VideoFrame.from_ndarray(array, form)
            if number == 0:
                context.width, context.height, context.pix_fmt = frame.width, frame.height, pix_fmt
                context.bit_rate = 5_000_000
            frame.pts = number
            container.mux(stream.encode(prepare(frame) if prepare else frame))
        container.mux(stream.encode())
    return path
