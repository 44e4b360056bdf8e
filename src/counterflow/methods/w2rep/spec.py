from pathlib import Path

from counterflow.methods.spec import Method, RecipeSpec, lazy
from counterflow.methods.w2rep.config import PRESETS, W2RepConfig

ABOUT = "Train W2Rep's encoder to predict masked patches across time."
METHOD = Method(
    kind="w2rep",
    title="a W2Rep model",
    config=W2RepConfig,
    network=lazy("counterflow.methods.w2rep.network:W2RepNetwork"),
    weights={"w2rep": Path(__file__).with_name("weights.safetensors")},
    recipes={"w2rep": RecipeSpec(PRESETS, lazy("counterflow.methods.w2rep.recipe:W2RepRecipe.from_paths"), ABOUT)},
    commands="counterflow.methods.w2rep.commands",
)
