from pathlib import Path

from counterflow.methods.mosi.config import PRESETS, MosiConfig
from counterflow.methods.spec import Method, RecipeSpec, lazy

ABOUT = "Train MoSI to classify the motion of a window that slides over photographs."
METHOD = Method(
    kind="mosi",
    title="a MoSI model",
    config=MosiConfig,
    network=lazy("counterflow.methods.mosi.network:MosiNetwork"),
    weights={"mosi": Path(__file__).with_name("weights.safetensors")},
    recipes={"mosi": RecipeSpec(PRESETS, lazy("counterflow.methods.mosi.recipe:MosiRecipe.from_paths"), ABOUT)},
    commands="counterflow.methods.mosi.commands",
)
