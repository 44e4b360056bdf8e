from pathlib import Path

from counterflow.methods.fast.config import PRESETS, FastConfig
from counterflow.methods.spec import Method, RecipeSpec, lazy

ABOUT = "Train the fast tracker on pseudo-motion made from photographs."
METHOD = Method(
    kind="fast",
    title="a fast tracker",
    config=FastConfig,
    network=lazy("counterflow.methods.fast.network:FastNetwork"),
    weights={"fast": Path(__file__).with_name("weights.safetensors")},
    motion_model=lazy("counterflow.methods.fast.model:FastModel"),
    recipes={"tracker": RecipeSpec(PRESETS, lazy("counterflow.methods.fast.recipe:TrackerRecipe.from_paths"), ABOUT)},
    student=RecipeSpec(PRESETS, lazy("counterflow.methods.fast.recipe:TrackerRecipe")),
)
