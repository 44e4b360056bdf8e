"""`counterflow train distill`, which joins two methods: any teacher, and a student."""

from dataclasses import dataclass
from pathlib import Path

from counterflow.catalog import METHODS
from counterflow.data.config import LabelConfig, VideoConfig
from counterflow.methods.spec import Method, RecipeSpec, lazy
from counterflow.training.config import Run
from counterflow.utils.errors import InputError


@dataclass(frozen=True, kw_only=True)
class DistillRun(Run):
    teacher: str = "fast"
    """Any motion model: a name or a path."""
    student: str = "fast"
    """The kind of model to train: fast or sea-raft."""
    photos: Path | None = None
    """A folder of photographs for the pseudo-motion. Frames of the videos are used in any case."""
    labels: Path | None = None
    """The folder that caches the teacher's labels, if not the run's own. Runs can share one."""
    labelling: LabelConfig = LabelConfig()
    videos: VideoConfig = VideoConfig()


def distill_recipe(kind: str) -> tuple[Method, RecipeSpec]:
    students = {method.kind: (method, method.student) for method in METHODS if method.student}
    if kind not in students:
        raise InputError(f"the students are {', '.join(students)}, and not {kind}")
    (method, student), label = students[kind], lazy("counterflow.jobs.labelling:label_videos")
    return method, RecipeSpec(
        about="Have a teacher label unlabelled video, and train a student on its labels under augmentation.",
        presets=student.presets,
        build=lambda config, paths, run: student.build(config, label(paths, run)),
        run=DistillRun,
    )
