from pathlib import Path

from counterflow.methods.mmcc.config import PRESETS, MmccConfig, MmccRun
from counterflow.methods.spec import Method, RecipeSpec, lazy

METHOD = Method(
    kind="mmcc",
    title="an MMCC model",
    config=MmccConfig,
    network=lazy("counterflow.methods.mmcc.network:MmccNetwork"),
    weights={"mmcc": Path(__file__).with_name("weights.safetensors")},
    recipes={
        "mmcc": RecipeSpec(
            about="Train MMCC on videos, with any subtitles or tables of sentences.",
            presets=PRESETS,
            build=lazy("counterflow.methods.mmcc.recipe:MmccRecipe.from_paths"),
            run=MmccRun,
        )
    },
    commands="counterflow.methods.mmcc.commands",
)
