"""Keep wide pictures from a translator that has seen only upright ones, such as person crops."""

from collections.abc import Sequence

from reidbench._util.threads import thread_map
from reidbench.data.dataset import Dataset, Entry
from reidbench.errors import UserError
from reidbench.runs.fitter import Fitter
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import aspects_of


def learns_from_crops(fitter: Fitter, split: TrainingSet | None = None) -> bool:
    """Whether the training images are upright. `split` is used if there are no weights and no other data."""
    if weights := fitter.weights:
        # Files of 0.2.0 hold no shapes. Only crops have identities.
        return sum(weights.aspects) / 2 < 1 if weights.aspects else bool(weights.fit.info.identities)
    training = fitter.train_data or split
    return bool(fitter.spec.learns and training and training.train and sum(aspects_of(training)) / 2 < 1)


def refuse_wide_images(name: str, images: Dataset, entries: Sequence[Entry]) -> None:
    """An image that is wider than tall is no crop of an upright person. Of any other, nothing is known."""
    shapes = thread_map(lambda entry: images.reader.image(entry).pixels.shape[:2], entries)
    wide = [(entry, shape) for entry, shape in zip(entries, shapes, strict=True) if shape[1] > shape[0]]
    if wide:
        first, (height, width) = wide[0]
        more = f", and so are {len(wide) - 1:,} more of the {len(entries):,} images" if wide[1:] else ""
        raise UserError(
            f"{first.path} ({width}×{height}) is wider than tall{more}. {name} learns from upright images "
            "here, such as person crops, and would draw one person over a whole scene. Give crops of one "
            "upright person each, or train on scenes. To translate these anyway, add --allow-scenes."
        )
