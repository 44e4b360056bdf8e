"""Train a classifier on mosi, w2rep, sdm or dinov2, with your own labels or masks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from tyro.conf import arg

from counterflow.catalog import load_backbone, load_classifier
from counterflow.console.options import Command, Data, Device, at_least, check_output
from counterflow.console.show import print_table, progress_bar
from counterflow.media.folders import find_media, open_each
from counterflow.media.writer import write_picture
from counterflow.utils.errors import InputError
from counterflow.utils.files import atomic_folder
from counterflow.utils.progress import reporting
from counterflow.utils.tables import as_text, write_table

if TYPE_CHECKING:
    from counterflow.transfer.backbone import Backbone
    from counterflow.transfer.fitting import Fitted

Folder = Annotated[Path, arg(metavar="FOLDER")]
Out = Annotated[Path, arg(help="Write the classifier here, as .safetensors.")]


class Base(NamedTuple):
    model: Annotated[str, arg(metavar="NAME|FILE", help="mosi, w2rep, sdm, dinov2, or a path to weights.")]
    untrained: Annotated[bool, arg(help="Forget what the model learned first: the control.")] = False
    device: Device = "auto"

    def load(self) -> "Backbone":
        if self.untrained and self.model == "dinov2":
            raise InputError("dinov2 comes pretrained, and has no untrained form here")
        backbone = load_backbone(self.model, self.device)
        return backbone.untrained() if self.untrained else backbone


def fit(
    folder: Folder,
    /,
    base: Base,
    out: Out = Path("classifier.safetensors"),
    split: Path | None = None,
    finetune: Annotated[int, at_least(0)] = 0,
) -> None:
    """Learn to label clips or images, by a linear probe or by fine-tuning.

    Args:
        folder: It holds a subfolder of examples for each class.
        split: A table with columns path and split (train or test). Without it, a quarter is held out.
        finetune: Steps of fine-tuning before the linear probe. With --untrained, that is training from scratch.
    """
    check_output(out, [".safetensors"], [base.model])
    if finetune and base.model == "dinov2":
        raise InputError("dinov2 is frozen, and cannot be fine-tuned")

    from counterflow.transfer.examples import find_examples
    from counterflow.transfer.fitting import fit_labels

    examples = find_examples(folder, split)
    with progress_bar("Learning") as progress:
        fitted = fit_labels(base.load(), examples, finetune, progress)
    _report(fitted, "accuracy", out)


def masks(
    folder: Folder, /, base: Base, out: Out = Path("masker.safetensors"), generate: Annotated[int, at_least(0)] = 0
) -> None:
    """Learn to mark a mask, by a linear probe on each patch.

    Args:
        folder: It holds images or clips, each NAME.ext beside a NAME.mask.png of its middle frame.
        generate: Make this many masked clips from the folder's photographs and frames instead.
    """
    check_output(out, [".safetensors"], [base.model])

    from counterflow.data.training_data import read_test_split
    from counterflow.transfer.examples import drawn_masks, generated_masks
    from counterflow.transfer.fitting import fit_masks

    backbone = base.load()
    split = read_test_split([folder], backbone.config.side, backbone.device) if generate else None
    examples = generated_masks(backbone, split, generate) if split else drawn_masks(backbone, folder)
    _report(fit_masks(backbone, examples), "intersection over union", out)


def label(
    classifier: Annotated[Path, arg(metavar="CLASSIFIER")],
    data: Data,
    /,
    out: Path | None = None,
    device: Device = "auto",
) -> None:
    """Label new clips or images, or mark their masks.

    Args:
        classifier: What fit or masks wrote.
        out: A .csv for labels, or a new folder for masks.
    """
    if not (paths := [path for path in find_media(data).files if not path.name.endswith(".mask.png")]):
        raise InputError("found no clips or images to label")

    network = load_classifier(classifier, device)
    with progress_bar("Labelling") as progress:
        if network.config.per_patch:
            if not out:
                raise InputError("name a new folder for the masks, with --out")
            with atomic_folder(out) as scratch:
                for path, mask in open_each(reporting(paths, len(paths), progress), network.mask_video):
                    if (name := scratch / f"{path.stem}.mask.png").exists():
                        raise InputError(f"two inputs are named {path.stem}, and their masks would be too")
                    write_picture(name, mask)
            print(f"Wrote the masks to {out}")
            return
        check_output(out, [".csv"])
        answers = open_each(reporting(paths, len(paths), progress), network.label_video)
        rows = [[str(path), name, f"{probability:.2f}"] for path, (name, probability) in answers]
    if not rows:
        raise InputError("none of the files could be read")
    header = ["path", "label", "probability"]
    if out:
        write_table(out, [header, *([as_text(cell) for cell in row] for row in rows)])
        print(f"Wrote {out}")
    else:
        print_table("Labels", header, rows)


def _report(fitted: "Fitted", measure: str, out: Path) -> None:
    fitted.classifier.save(out)
    if fitted.held_out:
        print(f"Held-out {measure} on {fitted.held_out}, in percent, with its 95% interval: {fitted.score:.1f}")
    print(f"Wrote {out}, which learned from {fitted.trained_on} examples")


COMMANDS: list[Command] = [fit, masks, label]
