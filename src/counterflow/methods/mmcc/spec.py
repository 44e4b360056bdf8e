from pathlib import Path

from counterflow.methods.mmcc.config import PRESETS, MmccConfig, MmccRun
from counterflow.methods.spec import Method, RecipeSpec, lazy

ABOUT = "Train MMCC on videos, with any subtitles or tables of sentences."
METHOD = Method(
    kind="mmcc",
    title="an MMCC model",
    config=MmccConfig,
    network=lazy("counterflow.methods.mmcc.network:MmccNetwork"),
    weights={"mmcc": Path(__file__).with_name("weights.safetensors")},
    recipes={
        "mmcc": RecipeSpec(PRESETS, lazy("counterflow.methods.mmcc.recipe:MmccRecipe.from_paths"), ABOUT, run=MmccRun)
    },
    commands="counterflow.methods.mmcc.commands",
)
