"""The optional parts of the installation."""

from importlib.util import find_spec

from counterflow.utils.errors import InputError

MODULES = {
    "baselines": ["cv2"],
    "charts": ["matplotlib"],
    "narration": ["pysubs2", "transformers", "webvtt"],
    "pandas": ["pandas"],
    "pretrained": ["transformers"],
    "viewer": ["starlette", "uvicorn"],
}


def require_extra(extra: str, job: str) -> None:
    if missing := [module for module in MODULES[extra] if not find_spec(module)]:
        raise InputError(f"{job} needs {' and '.join(missing)}: run pip install 'counterflow[{extra}]'")
