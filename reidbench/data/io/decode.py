"""Image files to pixels, with a refusal that names the file for whatever is damaged or too large."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import PIL.Image

from reidbench._util.installation import missing_library
from reidbench._util.progress import notice
from reidbench.data.image import Image, Modality
from reidbench.data.io.infrared import (
    Encoding,
    InfraredScale,
    has_equal_channels,
    one_channel,
    require_finite,
)
from reidbench.data.io.raster import EXPORT_ADVICE, MOST_PIXELS, File, Raster, as_picture, read_raster
from reidbench.errors import UserError

HEIC_SUFFIXES = (".heic", ".heif")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif"),
    *(".pgm", ".ppm", ".pnm", ".pbm", ".npy"),
    *(HEIC_SUFFIXES if find_spec("pillow_heif") else ()),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv"),
    *(".asf", ".flv", ".3gp", ".ogv", ".mjpeg", ".mjpg", ".h264", ".264", ".h265", ".hevc", ".dav", ".mxf"),
    *(".seq", ".csq"),  # FLIR's, which are refused with advice
)
READABLE_FORMATS = "JPEG, PNG, BMP, WebP, AVIF, PNM, TIFF or .npy"
_NEEDED_FOR = {"pillow_heif": "a HEIC image", "flyr": "a FLIR radiometric JPEG", "cv2": "a 16-bit colour PNG"}
_notice_once = lru_cache(maxsize=100_000)(notice)  # training reads each file many times


@contextmanager
def _reading(file: File) -> Iterator[None]:
    """Turn any failure into a refusal that names the file. Decoders raise many kinds of error."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"Cannot use {os.path.normpath(file)}: {error}") from error
    except Exception as error:
        raise UserError(f"Cannot read {os.path.normpath(file)}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        advice = missing_library(error) or f"This needs the package {error.name}. Install it."
        return f"it is {_NEEDED_FOR.get(str(error.name), 'a TIFF image')}. {advice}"
    if isinstance(error, FileNotFoundError):
        return "no such file. Restore it, or correct the path."
    if isinstance(error, PIL.Image.DecompressionBombError | PIL.Image.DecompressionBombWarning):
        return f"it is past the limit of {MOST_PIXELS:,} pixels."
    if isinstance(error, PIL.UnidentifiedImageError):
        return f"it is damaged, or is not a {READABLE_FORMATS} image. Replace or convert it."
    return f"{str(error).strip()}. Replace it, or leave it out."


def _read_raster(path: File, *, as_mask: bool = False, as_shown: bool = False) -> Raster:
    raster = read_raster(path, as_mask=as_mask, as_shown=as_shown)
    if raster.frames > 1:
        _notice_once(f"Only the first of the {raster.frames:,} pages or frames of {path} is read.")
    return raster


def _has_unknown_depth(values: np.ndarray) -> bool:
    """Whether the integer type, such as int64, leaves open if the image is 8-bit or 16-bit."""
    return values.dtype.kind in "iu" and values.dtype.char not in "BH"  # uint8 and uint16


def _encoding(raster: Raster, expected: Encoding | None = None) -> Encoding:
    values = raster.values
    if raster.thermogram is not None:
        return "FLIR radiometric"
    if values.dtype.kind == "f":
        return "floating-point"
    if _has_unknown_depth(values):
        fits_a_byte = values.min() >= 0 and values.max() <= 255
        return "8-bit" if fits_a_byte and expected != "16-bit" else "16-bit"
    return "8-bit" if values.itemsize == 1 else "16-bit"


def _stretched(raster: Raster, full_scale: int) -> np.ndarray:
    """Scale the values so that the file's declared maximum becomes `full_scale`."""
    if raster.white in (None, full_scale):
        return raster.values
    return np.round(raster.values / raster.white * full_scale).astype(np.min_scalar_type(full_scale))


def _as_8_bit(raster: Raster) -> np.ndarray | None:
    """Convert a picture to 8 bits. Return None for counts and temperatures."""
    values = raster.values
    if _encoding(raster) == "8-bit" or (values.ndim == 3 and raster.white):
        return _stretched(raster, 255).astype(np.uint8, copy=False)
    if values.ndim == 3 and values.dtype == np.uint16:
        if 0 < values.max() <= 255:
            raise UserError("it is 16-bit with no value above 255, so it would be black. Save it as 8-bit.")
        return (values >> 8).astype(np.uint8)
    return None


def _visible(raster: Raster) -> np.ndarray:
    if raster.thermogram is not None:
        if raster.thermogram.optical is None:
            raise UserError("it is a FLIR radiometric JPEG with no colour photograph. Is it infrared?")
        return np.ascontiguousarray(raster.thermogram.optical)
    if (pixels := _as_8_bit(raster)) is None:
        raise UserError(
            f"it holds {raster.values.dtype} values, and a visible image is 8-bit. Is it infrared?"
        )
    return np.ascontiguousarray(pixels) if pixels.ndim == 3 else np.dstack([pixels] * 3)


def _infrared(raster: Raster, scale: InfraredScale, expected: Encoding | None) -> Image:
    if raster.preview:
        raise UserError(
            "it is a radiometric JPEG whose counts cannot be read, and its preview is stretched for each "
            f"picture. Use the camera's unedited file if you have it. {EXPORT_ADVICE}"
        )
    found = _encoding(raster, expected)
    if expected not in (None, found):
        raise UserError(
            f"it is {found}, but the other infrared images are {expected}, so their scales differ. "
            "Export it as the others were, or leave it out."
        )
    values = raster.values
    if not scale.is_given:
        values = _stretched(raster, 255 if found == "8-bit" else 65535)
        if _has_unknown_depth(values) and (values.min() < 0 or values.max() > 65535):
            raise UserError(
                f"its counts, {values.min()} to {values.max()}, lie outside 0 to 65,535. Set the data "
                "options infrared_scale and infrared_offset for °C, or infrared_range=LOW,HIGH."
            )
    if found == "8-bit" and values.dtype != np.uint8:
        values = values.astype(np.uint8)
    pixels = scale.apply(one_channel(values, tinted=scale.tinted), found)
    file_bytes = values if found == "8-bit" and not scale.is_given else None
    return Image(pixels, "infrared", scale.calibrates(found), file_bytes)


def read_image(
    path: File, modality: Modality, scale: InfraredScale | None = None, encoding: Encoding | None = None
) -> Image:
    """Read one file. An infrared file that is not in the given `encoding` is refused."""
    with _reading(path):
        raster = _read_raster(path)
        if modality == "visible":
            return Image(_visible(raster), modality)
        return _infrared(raster, scale or InfraredScale(), encoding)


def read_picture(path: File) -> np.ndarray:
    """Read an 8-bit picture as a viewer shows it: (H, W) if it is stored as grey, and else RGB."""
    with _reading(path):
        raster = _read_raster(path, as_shown=True)
        if raster.preview:
            _notice_once(
                f"Radiometric JPEGs in {os.path.dirname(os.path.abspath(path))} are read as their "
                "previews, which is what a YOLO detector is given."
            )
        encoding = _encoding(raster)
        holds_counts = encoding == "16-bit" and has_equal_channels(raster.values)
        if holds_counts or (pixels := _as_8_bit(raster)) is None:
            raise UserError(f"it is {encoding}, and YOLO frames are 8-bit. Export them all on one scale.")
        return pixels


def read_stored(path: File) -> np.ndarray:
    """Read a frame of footage: an 8-bit picture, or else (H, W) 16-bit counts or floating-point values."""
    with _reading(path):
        return _stored(_read_raster(path))


def count_pages(path: File) -> int:
    """Count the frames in a TIFF stack."""
    with _reading(path):
        import tifffile

        with tifffile.TiffFile(path) as tiff:
            if not tiff.pages:
                raise ValueError("it is damaged")
            return len(tiff.pages)


def read_stored_pages(path: File, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Like `read_stored`, for these pages of a TIFF stack."""
    with _reading(path):
        from reidbench.data.io.tiff import read_pages

        yield from map(_stored, read_pages(path, indices))


def _stored(raster: Raster) -> np.ndarray:
    values = raster.values
    if raster.preview:
        raise UserError(f"it is a radiometric JPEG whose counts cannot be read. {EXPORT_ADVICE}")
    holds_counts = values.itemsize > 1 and has_equal_channels(values)
    if not holds_counts and (picture := _as_8_bit(raster)) is not None:
        return picture
    values = np.atleast_3d(values)[..., 0] if holds_counts else one_channel(values)
    require_finite(values)
    return np.ascontiguousarray(values, np.uint16 if values.dtype == np.uint16 else np.float32)


def read_mask(path: File) -> np.ndarray:
    """Read class numbers from a palette image's indices or from grey levels. Transparent pixels are 0."""
    with _reading(path):
        raster = _read_raster(path, as_mask=True)
        values = raster.values
        if values.ndim == 3 and has_equal_channels(values):
            values = values[..., 0]
        if raster.alpha is not None and raster.alpha.min() < raster.alpha.max():
            opaque = raster.alpha > raster.alpha.max() / 2
            has_classes = values.ndim == 2 and values[opaque].any()
            values = values * opaque if has_classes else opaque
        if values.ndim == 3 or values.dtype.kind == "f":
            raise UserError("a mask holds whole class numbers. Save it as a grey or palette PNG.")
        return values.astype(np.uint8 if values.itemsize == 1 else np.int32)


def usual_encoding(root: File, paths: Sequence[str]) -> Encoding | None:
    """Return the commonest encoding among about nine files, so that an error names the one that differs."""
    votes: Counter[Encoding] = Counter()
    for path in paths[:: max(1, len(paths) // 9)]:
        with suppress(UserError), _reading(path):  # a bad file is reported when it is read
            votes[_encoding(_read_raster(os.path.join(root, path)))] += 1
    return votes.most_common(1)[0][0] if votes else None


def image_from(source: object, modality: Modality, scale: InfraredScale) -> Image:
    """Read an array or a Pillow image by the rules for files. Floats from 0 to 1 are levels, and not °C."""
    if isinstance(source, Image):
        if source.modality != modality:
            raise UserError(f"it is {source.modality}, and not {modality}.")
        return source
    if isinstance(source, PIL.Image.Image) and not source.mode.startswith(("L", "I", "F")):
        source = source.convert("RGB")
    values = as_picture(np.asarray(source))
    is_unit = values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1
    if modality == "infrared":
        unit = InfraredScale(span=(0, 1), tinted=scale.tinted)
        return _infrared(Raster(values), unit if is_unit and not scale.is_given else scale, None)
    if is_unit:
        values = np.rint(values * 255).astype(np.uint8)
    elif values.dtype.kind == "f":
        raise UserError(f"its values run from {values.min():g} to {values.max():g}. Give bytes, or 0 to 1.")
    return Image(_visible(Raster(values)), modality)
