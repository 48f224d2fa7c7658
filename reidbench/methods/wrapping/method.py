"""The base of methods that wrap someone else's network. Torch is imported only on first use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import numpy as np
from annotated_types import Ge

from reidbench._util.progress import progress
from reidbench._util.threads import ahead, core_count
from reidbench.data.dataset import Dataset, Entry
from reidbench.data.image import Image, Modality, Resample, as_bytes
from reidbench.data.io.infrared import has_equal_channels
from reidbench.errors import Undefined, UserError
from reidbench.methods.export_network import ExportNetwork
from reidbench.methods.method import EmbeddingMethod
from reidbench.methods.network import InputLength
from reidbench.methods.wrapping.kept_images import KEPT
from reidbench.methods.wrapping.standalone import NetworkError, Options

if TYPE_CHECKING:
    from reidbench.methods.wrapping.standalone.runner import Runner

Metric = Literal["cosine", "euclidean", "dot"]
Flip = bool | Literal["join"]
Forward = Callable[[Any, Any, Modality], Any]
Transform = Callable[..., Any]
Picture = TypeVar("Picture", Image, Entry)

_USUAL_SIZE = (288, 144)
_BATCH = 64
_CPU_PIXELS_PER_BATCH = 1 << 19  # larger batches spill out of the processor's cache, and are slower
_MOST_READERS = 8


class WrappedNetwork(EmbeddingMethod):
    """A method that runs a trained `torch.nn.Module` with the preprocessing of `reidbench.evaluate`.

    A subclass calls `wrap` before its first `embed`. Nothing is cached for it, since reidbench cannot tell
    when the network's code has changed.

    Example:
        ```python
        class Mine(WrappedNetwork):
            @classmethod
            def from_checkpoint(cls, tensors, settings):
                return settings, tensors

            def load_state(self, state):
                self.wrap(network_from(state))
        ```
    """

    name: str | None = None  # for tables
    size: tuple[InputLength, InputLength] | None = None  # 288 by 144, or with a transform, as stored
    resample: Resample = "lanczos"
    flip: Flip = False  # add the features of each image's mirror; "join" puts them side by side
    metric: Metric = "cosine"  # type: ignore[misc]
    clips: bool = False  # the network takes (N, T, 3, H, W)
    batch_size: Annotated[int, Ge(1)] | None = None

    def wrap(self, network: Any, forward: Forward | None = None, transform: Transform | None = None) -> None:
        """Use this network from now on, on the device where it lies.

        Args:
            network: A trained `torch.nn.Module`, which is never changed.
            forward: As for `reidbench.evaluate`.
            transform: As for `reidbench.evaluate`.
        """
        from reidbench.methods.wrapping.standalone.runner import Runner

        with user_errors():
            self._wrapped = Runner(network, forward, transform, self._options(transform is not None))
        self.context.used.update(self._wrapped.hardware())

    def is_shown(self, parameter: str) -> bool:
        """Whether a row's label shows this parameter. With a `name`, it shows only how images are tested."""
        if self.name:
            return parameter in ("size", "resample", "flip", "metric")
        return parameter not in ("batch_size", "python")

    def takes_clips(self) -> bool:
        return self.clips

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        return self.embed_clips([[image] for image in images])

    def embed_clips(self, clips: Sequence[Sequence[Image]]) -> np.ndarray:
        return self._embedded(clips, self._prepared)

    def embed_entries(self, dataset: Dataset, clips: Sequence[Sequence[int]], kept_bytes: int) -> np.ndarray:
        """Embed clips of a data set's entries, which threads read while the network works.

        Up to `kept_bytes` of resized images stay in memory for later calls. They are kept by their content,
        so a changed file is read again.
        """
        frames, options = sorted({frame for clip in clips for frame in clip}), self._runner.options
        keys = {
            dataset.entries[frame].path: (content, options.size, options.resample)
            for frame, content in zip(frames, dataset.keys_of(frames), strict=True)
        }
        KEPT.start(keys.values(), kept_bytes)

        def prepared(entry: Entry) -> np.ndarray:
            return KEPT.get(keys[entry.path], lambda: self._prepared(dataset.reader.image(entry)))

        entries = [[dataset.entries[frame] for frame in clip] for clip in clips]
        with progress("Describing images", len(clips)) as advance:
            return self._embedded(entries, prepared, advance)

    def export_network(self) -> ExportNetwork:
        return exported(self._runner)

    def cost(self) -> dict[str, int] | None:
        with self._running():
            return self._runner.cost()

    @property
    def _runner(self) -> Runner:
        if not hasattr(self, "_wrapped"):
            raise Undefined(f"{type(self).__name__} has not called wrap().")
        return self._wrapped

    def _options(self, has_transform: bool) -> Options:
        size = self.size or (None if has_transform else _USUAL_SIZE)
        precision, seed = self.context.precision, self.context.seed
        return Options(size, self.resample, self.flip, self.clips, self.batch_size, precision, seed)

    # A network in another process overrides the next three.

    def _running(self) -> AbstractContextManager[None]:
        from reidbench.methods.wrapping.untouched import borrowed

        return borrowed(self._runner.network, self._runner.device)

    def _prepared(self, image: Image) -> np.ndarray:
        from reidbench.methods.wrapping.standalone.inputs import resized

        return resized(stored_pixels(image), self._runner.options.size, self.resample)

    def _features(self, clips: list[list[np.ndarray]], modality: Modality) -> np.ndarray:
        with user_errors():
            return self._runner.features(clips, modality)

    def _embedded(
        self,
        clips: Sequence[Sequence[Picture]],
        prepared: Callable[[Picture], np.ndarray],
        advance: Callable[[int], None] = lambda count: None,
    ) -> np.ndarray:
        """A row for each clip. Threads call `prepared` while the network works."""

        def read(rows: list[int]) -> list[list[np.ndarray]]:
            return [list(map(prepared, clips[row])) for row in rows]

        batches, features = list(self._batches(clips)), None
        coming = ahead(read, batches, min(core_count(), _MOST_READERS))
        with self._running(), closing(coming):  # type: ignore[type-var]
            for rows, batch in zip(batches, coming, strict=True):
                vectors = self._features(batch, clips[rows[0]][0].modality)
                if features is None:
                    features = np.empty((len(clips), vectors.shape[1]), np.float32)
                if vectors.shape[1] != features.shape[1]:
                    raise UserError(
                        f"The model gave {features.shape[1]} features an image for one batch, and "
                        f"{vectors.shape[1]} for another. Return the same kind for every batch and modality."
                    )
                features[rows] = vectors
                advance(len(set(rows)))
        return np.empty((0, 0), np.float32) if features is None else features

    def _batches(self, clips: Sequence[Sequence[Picture]]) -> Iterator[list[int]]:
        """The rows of each batch, whose clips have one modality and one length."""
        height, width = self.size or _USUAL_SIZE
        on_cpu = self.context.used.get("device") == "cpu"
        frames = min(_BATCH, _CPU_PIXELS_PER_BATCH // (height * width)) if on_cpu else _BATCH
        groups = defaultdict(list)
        for row, clip in enumerate(clips):
            groups[clip[0].modality, len(clip)].append(row)
        for (_, length), rows in sorted(groups.items(), reverse=True):
            size = self.batch_size or max(2, frames // length)
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                # A network that calls squeeze() would fail on a last batch of one.
                yield batch * 2 if len(batch) == 1 < size else batch


def stored_pixels(image: Image) -> np.ndarray:
    """(H, W, 3), or (H, W) if the image is grey. They are bytes if the image came from bytes."""
    pixels = image.as_stored()
    if image.modality == "infrared" and pixels.ndim == 3 and has_equal_channels(pixels):
        return pixels[..., 0]
    if pixels.dtype != np.uint8 and (levels := as_bytes(pixels)) is not None:
        return levels
    return pixels


def exported(runner: Runner) -> ExportNetwork:
    if runner.transform or not runner.options.size:
        raise UserError(
            "its `transform` is Python code on Pillow images. Give `size` and `resample` instead."
        )
    if runner.options.clips:
        raise UserError("it takes clips, and an exported model takes single images.")
    runner.network.eval()
    return ExportNetwork(runner.exported_features, runner.options.size, runner.options.resample)  # type: ignore[arg-type]


@contextmanager
def user_errors() -> Iterator[None]:
    try:
        yield
    except NetworkError as error:
        raise UserError(str(error)) from error
