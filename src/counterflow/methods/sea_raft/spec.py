from counterflow.methods.sea_raft.config import OFFICIAL_NAME, PRESETS, SeaRaftConfig
from counterflow.methods.spec import Method, RecipeSpec, lazy

METHOD = Method(
    kind="sea-raft",
    title="a SEA-RAFT",
    config=SeaRaftConfig,
    network=lazy("counterflow.methods.sea_raft.network:SeaRaft"),
    downloads=[OFFICIAL_NAME],
    load_official=lazy("counterflow.methods.sea_raft.model:load_official"),
    motion_model=lazy("counterflow.methods.sea_raft.model:SeaRaftModel"),
    student=RecipeSpec(PRESETS, lazy("counterflow.methods.sea_raft.recipe:SeaRaftRecipe")),
)
