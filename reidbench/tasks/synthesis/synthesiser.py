"""Learn people from labelled frames, and make new ones by interpolating between them."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from annotated_types import Ge, Gt, Interval, MultipleOf
from scipy.spatial import KDTree

from reidbench import training
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.methods.model import Model, State
from reidbench.runs.cache.models import learn_once
from reidbench.tasks.synthesis.blending import Blend
from reidbench.tasks.synthesis.crops import Crop, CropRules, crops_of_folder, labelled_places
from reidbench.tasks.synthesis.yolo import YoloFolder
from reidbench.training import vae

CanvasLength = Annotated[int, Interval(ge=32, le=256), MultipleOf(vae.SIDE_MULTIPLE)]
PeopleCount = Annotated[int, Interval(ge=0, le=100)]

_BATCH = 128
_STOPS_IN_A_STRIP = 5
_NEAR = 0.05  # of the frame
_MOST_UNREPRESENTED = 0.1  # of the labelled people


class Interpolations(NamedTuple):
    """New people: each lies `share` of the way from the person `first` to the person `second`."""

    first: np.ndarray
    second: np.ndarray
    share: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Interpolate an array that has one row for each person."""
        return vae.between(values[self.first], values[self.second], self.share)


class _Places:
    """Real people's places, as rows of x, y and height in fractions of the frame."""

    def __init__(self, rows: np.ndarray, neighbours: int | None) -> None:
        self.rows, self._nearest = rows, None
        if neighbours:
            self._nearest = KDTree(rows[:, :2]).query(rows[:, :2], min(neighbours + 1, len(rows)))[1][:, 1:]

    def draw(self, count: int, stops: int, rng: np.random.Generator) -> Interpolations:
        people = len(self.rows)
        first = rng.integers(people, size=count)
        if self._nearest is None:
            second = (first + rng.integers(1, people, size=count)) % people
        else:
            second = self._nearest[first, rng.integers(self._nearest.shape[1], size=count)]
        return Interpolations(first, second, rng.integers(stops, size=count) / (stops - 1))


class Synthesiser(Model):
    """Makes synthetic pedestrians by the method of Nikolov (2024)."""

    reusable = True
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {},
        "paper": {
            "canvas": (128, 128),
            "scaled": False,
            "isolated": False,
            "most_crops": 1000,
            "flip": False,
            "width": 128,
            "latent": 1000,
            "epochs": 100,
            "steps": None,
            "batch": 8,
            "learning_rate": 1e-4,
            "decay": False,
            "kl_weight": 1,
            "neighbours": None,
            "blend": "box",
        },
    }
    after_training = ("source", "neighbours", "stops", "people", "blend")

    canvas: tuple[CanvasLength, CanvasLength] = (64, 32)  # height and width
    scaled: bool = True  # fill the canvas with each person; else pad them with black at their own size
    slimness: Annotated[float, Ge(0)] = 2  # the least height of a box, in widths
    isolated: bool = True  # leave out people who touch others, or bright clutter
    most_crops: Annotated[int, Interval(ge=2, le=20_000)] = 5000
    sharpen: Annotated[float, Interval(ge=0, le=5)] = 0.5
    flip: bool = True
    width: Annotated[int, Interval(ge=1, le=256)] = 24
    latent: Annotated[int, Interval(ge=1, le=4096)] = 64
    epochs: Annotated[float, Gt(0)] = 400
    steps: Annotated[int, Ge(1)] | None = 4000  # training ends at whichever of the two comes first
    batch: Annotated[int, Interval(ge=2, le=1024)] = 32
    learning_rate: Annotated[float, Gt(0)] = 2e-3
    decay: bool = True
    kl_weight: Annotated[float, Ge(0)] = 0.05
    feature_loss: str | None = None  # a timm model, whose first three feature maps replace the pixel loss
    backbone_file: Path | None = None

    source: Literal["latent", "pixels", "real"] = "latent"  # what is interpolated; "real" pastes real crops
    neighbours: Annotated[int, Ge(1)] | None = 40  # the second person is one of this many nearest
    stops: Annotated[int, Interval(ge=2, le=1000)] = 11  # interpolation steps, counting both ends
    people: tuple[PeopleCount, PeopleCount] = (1, 15)  # the fewest and the most in a frame
    blend: Blend = "mask"

    def __post_init__(self) -> None:
        if self.people[0] > self.people[1]:
            raise UserError(f"people is FEWEST,MOST, and {self.people[0]} is more than {self.people[1]}.")

    def cut(self, folder: YoloFolder) -> None:
        """Cut the people out of the folder's frames, and find each one's neighbours by position."""
        rules = CropRules(self.canvas, self.scaled, self.slimness, self.isolated, self.sharpen)
        self.crops: Crop = crops_of_folder(folder, rules, self.most_crops)
        # New boxes fit their people as loosely as the labelled ones do.
        self.box_margins = np.median(self.crops.box_margins, axis=0)
        self._crop_places = self._places = _Places(self.crops.place, self.neighbours)
        # Whether a person can be cut out depends on what is behind them, so on where they stand.
        labelled = labelled_places(folder.frames, self.scaled)
        distances = KDTree(self.crops.place[:, :2]).query(labelled[:, :2])[0]
        if (distances > _NEAR).sum() > _MOST_UNREPRESENTED * len(labelled):
            self._places = _Places(labelled, self.neighbours)
            notice(
                "The people who can be cut out stand in only a part of the scene, so the new ones take "
                f"their places from all {len(labelled):,} whole boxes."
            )

    def learn(self, folder: YoloFolder) -> None:
        """Cut out the folder's people and, if latents are to be interpolated, get the VAE."""
        self.cut(folder)
        if self.source == "latent":
            learn_once(self, folder.fingerprint, self._train)
            batches = training.stacked(self.crops.canvas).split(_BATCH)
            latents = [vae.encoded(self._vae, batch / 255, self.context) for batch in batches]
            self._latents = np.concatenate(latents)

    def draw_interpolations(self, count: int, rng: np.random.Generator) -> Interpolations:
        return self._crop_places.draw(count, self.stops, rng)

    def places(self, interpolations: Interpolations, rng: np.random.Generator) -> np.ndarray:
        """Place new people between their two crops, or elsewhere if the crops miss parts of the scene."""
        if self._places is not self._crop_places:
            interpolations = self._places.draw(len(interpolations.first), self.stops, rng)
        return interpolations.apply(self._places.rows)

    def extents(self, interpolations: Interpolations) -> np.ndarray:
        sizes = self.crops.extent
        return sizes[interpolations.first] if self.source == "real" else interpolations.apply(sizes)

    def render(self, interpolations: Interpolations) -> list[np.ndarray]:
        """Return each new person without the canvas's padding: (H, W, C) float32, from 0 to 255."""
        sizes = self.extents(interpolations).round().astype(int)
        starts = (self.canvas - sizes) // 2
        people = zip(self._canvases(interpolations), starts.tolist(), (starts + sizes).tolist(), strict=True)
        return [canvas[top:bottom, left:right] for canvas, (top, left), (bottom, right) in people]

    def interpolation_strips(self, count: int) -> list[np.ndarray]:
        """Return preview strips, each with a real crop, the interpolated steps, and a second real crop."""
        pairs, strips = self.draw_interpolations(count, np.random.default_rng(self.context.seed)), []
        real, shares = self.crops.canvas, np.linspace(0, 1, _STOPS_IN_A_STRIP)
        for first, second in zip(pairs.first, pairs.second, strict=True):
            between = self._canvases(Interpolations(*np.broadcast_arrays(first, second, shares)))
            strips.append(np.hstack([real[first], *between.astype(np.uint8), real[second]]))
        return strips

    def _canvases(self, interpolations: Interpolations) -> np.ndarray:
        if self.source == "latent":
            latents = interpolations.apply(self._latents)
            parts = np.split(latents, range(_BATCH, len(latents), _BATCH))
            return np.concatenate([vae.decoded(self._vae, part, self.context) for part in parts]) * 255
        first = self.crops.canvas[interpolations.first].astype(np.float32)
        if self.source == "real":
            return first
        return vae.between(first, self.crops.canvas[interpolations.second], interpolations.share)

    def _build(self) -> None:
        channels = self.crops.canvas.shape[3]
        self._vae = vae.new_vae(self.canvas, channels, self.width, self.latent, self.context)

    def _train(self) -> None:
        canvases, augment = self.crops.canvas, training.Augmentation(flip=self.flip, channels_last=True)
        notice(f"Fitting the VAE on {len(canvases):,} people.")
        self._build()
        vae.train_vae(
            self._vae,
            lambda rng: augment(list(canvases[rng.integers(len(canvases), size=self.batch)]), rng),
            steps=int(min(math.ceil(self.epochs * len(canvases) / self.batch), self.steps or math.inf)),
            learning_rate=self.learning_rate,
            kl_weight=self.kl_weight,
            context=self.context,
            schedule=training.warm_up_cosine(0.05) if self.decay else training.constant,
            features=self._features(self.feature_loss) if self.feature_loss else None,
        )

    def _features(self, name: str) -> vae.Features:
        from reidbench.training.backbones import Normalise, create_backbone

        stages = create_backbone(name, self.canvas, True, self.backbone_file, strides=(2, 4, 8))
        network = torch.nn.Sequential(Normalise(stages), stages).requires_grad_(False).eval()
        return training.on_device(network, self.context, channels_last=True)

    def state(self) -> State:
        return training.module_state(self._vae)

    def load_state(self, state: State) -> None:
        self._build()
        training.load_module_state(self._vae, state)
