from pathlib import Path

from counterflow.methods.sdm.config import PRESETS, SdmConfig
from counterflow.methods.spec import Method, RecipeSpec, lazy

ABOUT = "Train SDM to split the change between frames into dominant and residual motion."
METHOD = Method(
    kind="sdm",
    title="an SDM model",
    config=SdmConfig,
    network=lazy("counterflow.methods.sdm.network:SdmNetwork"),
    weights={"sdm": Path(__file__).with_name("weights.safetensors")},
    recipes={"sdm": RecipeSpec(PRESETS, lazy("counterflow.methods.sdm.recipe:SdmRecipe.from_paths"), ABOUT)},
    commands="counterflow.methods.sdm.commands",
)
