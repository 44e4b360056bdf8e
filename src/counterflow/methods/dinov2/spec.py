from counterflow.methods.spec import Method, lazy

METHOD = Method(
    kind="dinov2",
    title="DINOv2",
    config=lazy("counterflow.methods.dinov2.network:DinoConfig"),
    network=lazy("counterflow.methods.dinov2.network:FrozenDino"),
    downloads=["dinov2"],
    load_official=lazy("counterflow.methods.dinov2.network:load_official"),
)
