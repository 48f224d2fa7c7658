"""Image files to pixels, with a refusal that names the file for whatever is damaged or too large."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, IMAGELENGTH, IMAGEWIDTH, ImageFileDirectory_v2

from reidbench.data.infrared import Encoding, InfraredScale, one_channel
from reidbench.errors import UserError
from reidbench.image import Image, Modality

File = str | os.PathLike[str]

MOST_PIXELS = 40_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".npy")
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")


@contextmanager
def _reading(file: File) -> Iterator[None]:
    path = os.path.normpath(file)
    try:
        yield
    except UserError as error:
        raise UserError(f"Cannot use {path}: {error}") from error
    except FileNotFoundError as error:
        raise UserError(f"Cannot read {path}: no such file. Restore it, or correct the path.") from error
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning) as error:
        raise UserError(f"Cannot use {path}: it is past the limit of {MOST_PIXELS:,} pixels.") from error
    except PIL.UnidentifiedImageError as error:
        raise UserError(
            f"Cannot read {path}: it is damaged, or is not a JPEG, PNG, BMP, WebP, PNM, "
            "TIFF or .npy image. Replace or convert it."
        ) from error
    except Exception as error:  # decoders raise many kinds of error on a damaged file
        raise UserError(f"Cannot read {path}: {error}. Replace it, or leave it out.") from error


def _require_size(height: int, width: int) -> None:
    if not 0 < height * width <= MOST_PIXELS:
        raise UserError(f"it is {width}×{height}, and an image must have 1 to {MOST_PIXELS:,} pixels.")


def _stored(path: File, *, indices: bool = False) -> Any:
    """A file's numbers as (H, W) or (H, W, 3), or flyr's thermogram of a radiometric JPEG."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".npy":
        return _array(path)
    if suffix in (".tif", ".tiff") and (tags := _tiff_tags(path)).get(BITSPERSAMPLE) == (64,):
        _require_size(tags[IMAGELENGTH], tags[IMAGEWIDTH])
        return _deep(path)
    with PIL.Image.open(path, formats=_PILLOW_FORMATS) as picture:
        _require_size(picture.height, picture.width)
        if any(data.startswith(b"FLIR\0") for _, data in getattr(picture, "applist", ())):
            return _thermogram(path)
        if picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile):
            return _deep(path)
        if "exif" in picture.info:
            PIL.ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode == "I" and picture.format != "TIFF":  # how Pillow presents some 16-bit files
            return np.array(picture).astype(np.uint16)
        as_stored = picture.mode in ("L", "RGB", "F") or picture.mode.startswith("I")
        if as_stored or (indices and picture.mode in ("P", "1")):
            return np.array(picture)
        return np.array(picture.convert("RGBA"))[..., :3]


def _array(path: File) -> np.ndarray:
    mapped = np.lib.format.open_memmap(path, mode="r")  # reads only the header, and never unpickles
    channels = mapped.shape[2:]
    if mapped.ndim < 2 or channels not in ((), (1,), (3,)) or mapped.dtype.kind not in "buif":
        raise UserError(f"it holds {mapped.dtype} of shape {mapped.shape}, not numbers of shape (H, W).")
    _require_size(*mapped.shape[:2])
    return np.array(mapped[..., 0] if channels == (1,) else mapped)


def _tiff_tags(path: File) -> ImageFileDirectory_v2:
    with open(path, "rb") as file:
        header = file.read(16)
        tags = ImageFileDirectory_v2(header if header[2:3] == b"+" else header[:8])  # + marks BigTIFF
        file.seek(tags.next)
        tags.load(file)
    return tags


def _deep(path: File) -> np.ndarray:
    """Pillow would cut three 16-bit channels to 8 bits, and reads no 64-bit floats."""
    import cv2

    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if values is None:
        raise ValueError("it is damaged")
    return values[..., 2::-1] if values.ndim == 3 else values


def _thermogram(path: File) -> Any:
    try:
        import flyr
    except ImportError as error:
        raise UserError("it is a FLIR radiometric JPEG. Run: pip install 'reidbench[flir]'") from error
    try:
        return flyr.unpack(os.fspath(path))
    except Exception as error:
        raise UserError(
            f"flyr cannot read this camera's radiometric data ({type(error).__name__}: {error}). "
            "Export the temperatures as a floating-point TIFF with the camera's own software."
        ) from error


def _encoding(stored: Any) -> Encoding:
    if not isinstance(stored, np.ndarray):
        return "FLIR radiometric"
    if stored.dtype.kind == "f":
        return "floating-point"
    if stored.dtype == np.uint8:
        return "8-bit"
    if stored.min() < 0 or stored.max() > np.iinfo(np.uint16).max:
        raise UserError("its counts lie outside 0 to 65,535. Save it as floating-point °C.")
    return "16-bit"


def _visible(stored: Any) -> np.ndarray:
    if not isinstance(stored, np.ndarray):
        if stored.optical is None:
            raise UserError("it is a FLIR radiometric JPEG with no colour photograph. Is it infrared?")
        return np.ascontiguousarray(stored.optical)
    if stored.ndim == 3 and stored.dtype == np.uint16:
        stored = (stored >> 8).astype(np.uint8)
    if stored.dtype != np.uint8:
        raise UserError(f"it holds {stored.dtype} values, and a visible image is 8-bit. Is it infrared?")
    return np.ascontiguousarray(stored) if stored.ndim == 3 else np.dstack([stored] * 3)


def read_image(
    path: File, modality: Modality, scale: InfraredScale | None = None, encoding: Encoding | None = None
) -> Image:
    """Read one file. An infrared file that is not in the given `encoding` is refused."""
    with _reading(path):
        stored = _stored(path)
        if modality == "visible":
            return Image(_visible(stored), modality)
        found, scale = _encoding(stored), scale or InfraredScale()
        if encoding not in (None, found):
            raise UserError(
                f"it is {found}, but the other infrared images are {encoding}, so their scales differ. "
                "Export it as the others were, or leave it out."
            )
        values = stored.celsius if found == "FLIR radiometric" else one_channel(stored, tinted=scale.tinted)
        return Image(scale.apply(values, found), modality, scale.calibrates(found))


def read_picture(path: File) -> np.ndarray:
    """An 8-bit picture as it is shown: (H, W) if it is stored as grey, and else RGB."""
    with _reading(path):
        stored = _stored(path)
        if (encoding := _encoding(stored)) != "8-bit":
            raise UserError(f"it is {encoding}, and YOLO frames are 8-bit. Export them all on one scale.")
        return stored


def read_mask(path: File) -> np.ndarray:
    """Class indices: a palette image's indices, or grey levels."""
    with _reading(path):
        values = _stored(path, indices=True)
        if isinstance(values, np.ndarray) and values.ndim == 3 and (values == values[..., :1]).all():
            values = values[..., 0]
        if not isinstance(values, np.ndarray) or values.ndim == 3 or values.dtype.kind == "f":
            raise UserError("a mask holds whole class numbers. Save it as a grey or palette PNG.")
        return values.astype(np.uint8 if values.itemsize == 1 else np.int32)


def usual_encoding(root: File, paths: Sequence[str], voters: int = 9) -> Encoding | None:
    """By a vote among a few files, so that an odd one out is the file that gets named."""
    votes: Counter[Encoding] = Counter()
    for path in paths[:: max(1, len(paths) // voters)]:
        with suppress(UserError), _reading(path):  # a bad file is reported when it is read
            votes[_encoding(_stored(os.path.join(root, path)))] += 1
    return votes.most_common(1)[0][0] if votes else None
