from pathlib import Path

from counterflow.methods.cwm.training_config import PREDICTOR_PRESETS, PROBE_PRESETS, ProbeRun
from counterflow.methods.spec import Method, RecipeSpec, lazy

METHOD = Method(
    kind="cwm",
    title="an Opt-CWM model",
    config=dict,
    network=lazy("counterflow.methods.cwm.network:CwmNetwork.from_description"),
    weights={"cwm-small": Path(__file__).with_name("weights.safetensors")},
    downloads=["opt-cwm"],
    load_official=lazy("counterflow.methods.cwm.official:load_official"),
    motion_model=lazy("counterflow.methods.cwm.model:CwmModel.from_options"),
    takes_options=True,
    recipes={
        "predictor": RecipeSpec(
            about="Train Opt-CWM's next-frame predictor on real pairs of frames and pseudo-motion.",
            presets=PREDICTOR_PRESETS,
            build=lazy("counterflow.methods.cwm.predictor_recipe:PredictorRecipe.from_paths"),
            adapt_init=lazy("counterflow.methods.cwm.predictor_recipe:predictor_alone"),
        ),
        "probe": RecipeSpec(
            about="Train a new probe for a frozen predictor, with a flow-conditioned one whose size is set here.",
            presets=PROBE_PRESETS,
            build=lazy("counterflow.methods.cwm.probe_recipe:ProbeRecipe.from_paths"),
            run=ProbeRun,
        ),
    },
)
