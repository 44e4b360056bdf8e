import numpy as np
import torch
from clips import encode, numbered, pan, read_number
from PIL import Image

from counterflow.data.batches import ClipBatch
from counterflow.data.config import VideoConfig
from counterflow.data.labels import LabelCache, TrackLabels
from counterflow.data.training_data import TrainingData
from counterflow.data.video_dataset import VideoDataset
from counterflow.media.folders import find_media
from counterflow.synth.dice import Dice

CPU = torch.device("cpu")
ONE_SHOT_AT_A_TIME = VideoConfig(memory_gb=3e-4, turn_steps=2)


def test_shots_hold_the_right_frames_and_a_bad_file_is_named(tmp_path, caplog):
    (tmp_path / "bad.mp4").write_text("no video")
    videos = VideoDataset([tmp_path / "bad.mp4", encode(tmp_path / "good.mp4", numbered(50))], VideoConfig(), 7, 2)
    assert [read_number(rgb) for shot in videos.shots for rgb in videos.read(shot)] == list(range(0, 50, 2))
    assert not set(videos.train_shots) & set(videos.val_shots) and "skipping bad.mp4" in caplog.text


def test_a_dataset_past_the_memory_budget_is_loaded_in_shards(videos):
    data = TrainingData(None, VideoDataset(find_media([videos], frame_folders=True).videos, ONE_SHOT_AT_A_TIME, 6))
    buffers = [data.train_split(step, 32, CPU).videos.frames for step in range(8)]
    assert all(buffer.numel() < 3e5 for buffer in buffers) and len({buffer.sum().item() for buffer in buffers}) == 3


def test_a_batch_shows_real_points_where_its_labels_say(tmp_path):
    frames, time = np.full((8, 96, 128, 3), 30, np.uint8), torch.arange(8)
    xy = torch.stack([30 + 6 * time, 60 - 3 * time], -1)[:, None]
    for frame, (x, y) in zip(frames, xy[:, 0].tolist(), strict=True):
        frame[y - 4 : y + 5, x - 4 : x + 5] = 250
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", frames)
    cache = LabelCache(tmp_path / "labels", "exact")
    cache.save(frames, TrackLabels(xy.float(), torch.ones(8, 1, dtype=torch.bool), torch.full((8, 1), 0.3)))
    split = TrainingData(
        None, VideoDataset(find_media([tmp_path], frame_folders=True).videos, VideoConfig(), 8), cache, noise_std=0
    ).train_split(0, 32, CPU)
    batch = ClipBatch(Dice(0), split, 8, 4, 64, 2, real_share=1, exact_labels=False)
    scene, _, labels = batch.sample_queries(1, lambda *shape: torch.ones(shape).long())
    time, point = (labels.visible & labels.tolerance.isfinite()).nonzero().T
    x, y = labels.xy[time, point].round().long().clamp(0, 63).T
    assert len(x) > 15 and (batch.frames[scene[point], time, y, x, 1] > 120).float().mean() > 0.9


def test_a_folder_is_sorted_into_photographs_and_videos(tmp_path):
    frames = [Image.fromarray(rgb) for rgb in pan(2)]
    for folder in ("frames", ".hidden"):
        (tmp_path / folder).mkdir()
        frames[0].save(tmp_path / folder / "0.png")
    frames[0].save(tmp_path / "poster.TIF")
    frames[0].save(tmp_path / "stack.tif", save_all=True, append_images=frames[1:])
    for name in ("clip.MOV", "notes.txt", "._clip.MOV"):
        (tmp_path / name).write_text("")
    photos, videos = ([path.name for path in paths] for paths in find_media([tmp_path]))
    assert (photos, videos) == (["0.png", "poster.TIF"], ["clip.MOV", "stack.tif"])
    assert [path.name for path in find_media([tmp_path], frame_folders=True).videos] == [
        "clip.MOV",
        "stack.tif",
        "frames",
    ]
