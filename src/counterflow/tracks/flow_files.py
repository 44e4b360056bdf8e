"""Dense flow as Middlebury `.flo`, KITTI PNG and npz."""

import struct
from pathlib import Path

import numpy as np

from counterflow.utils.errors import InputError
from counterflow.utils.files import PathLike, atomic_path, suffix_among
from counterflow.utils.limits import MAX_FLOW_MB, MAX_SIDE, check_file_size

FLOW_SUFFIXES = (".flo", ".png", ".npz")
FORMAT_VERSION = 1
FLO_HEADER = struct.Struct("<4sii")
KITTI_ZERO, KITTI_STEPS = 32768, 64


def write_flow(path: PathLike, uv: np.ndarray, visible: np.ndarray, error: np.ndarray) -> None:
    suffix = suffix_among(path, FLOW_SUFFIXES)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        if suffix == ".flo":
            file.write(FLO_HEADER.pack(b"PIEH", uv.shape[1], uv.shape[0]) + uv.astype("<f4").tobytes())
        elif suffix == ".png":
            file.write(_encode_kitti(uv))
        else:
            np.savez(file, format_version=FORMAT_VERSION, uv=uv, visible=visible, error=error)


def read_flow(path: PathLike) -> np.ndarray:
    """float32 [H,W,2] from `.flo` or KITTI `.png`, with NaN where the file marks the flow as unknown."""
    decode = _decode_flo if suffix_among(path, (".flo", ".png")) == ".flo" else _decode_kitti
    check_file_size(Path(path), MAX_FLOW_MB)
    uv = decode(Path(path).read_bytes())
    if uv is None:
        raise InputError(f"{path} is damaged or is not a flow file")
    return uv


def _decode_flo(data: bytes) -> np.ndarray | None:
    tag, width, height = FLO_HEADER.unpack_from(data.ljust(FLO_HEADER.size))
    if tag != b"PIEH" or min(width, height) < 1 or len(data) != FLO_HEADER.size + 8 * width * height:
        return None
    uv = np.frombuffer(data, "<f4", offset=FLO_HEADER.size).reshape(height, width, 2)
    return np.where((np.abs(uv) > 1e9).any(-1, keepdims=True), np.float32("nan"), uv)


def _encode_kitti(uv: np.ndarray) -> bytes:
    import av  # Pillow has no 16-bit RGB

    coded = np.round(uv.astype(np.float64) * KITTI_STEPS + KITTI_ZERO)
    known = np.isfinite(coded).all(-1, keepdims=True)
    coded = np.where(known, coded, 0)
    if coded.min() < 0 or coded.max() > 65535:
        raise InputError(f"KITTI PNG holds flow up to 512 px, but this reaches {np.nanmax(np.abs(uv)):.0f}: use .flo")
    codec = av.CodecContext.create("png", "w")
    codec.height, codec.width, codec.pix_fmt = *uv.shape[:2], "rgb48be"
    frame = av.VideoFrame.from_ndarray(np.concatenate([coded, known], -1).astype(np.uint16), "rgb48be")
    return b"".join(bytes(packet) for packet in codec.encode(frame) + codec.encode(None))


def _decode_kitti(data: bytes) -> np.ndarray | None:
    import av

    try:
        codec = av.CodecContext.create("png", "r")
        codec.options = {"max_pixels": str(MAX_SIDE**2)}  # a small file can unpack to a vast picture
        frames = codec.decode(av.Packet(data))
    except av.FFmpegError:
        return None
    if not frames or frames[0].format.name != "rgb48be":
        return None
    coded = frames[0].to_ndarray().astype(np.float32)
    return np.where(coded[..., 2:] > 0, (coded[..., :2] - KITTI_ZERO) / KITTI_STEPS, np.float32("nan"))
