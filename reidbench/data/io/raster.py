"""The raw values of an image file, before they are read as colours, temperatures or classes.

16-bit values and a thermal sensor's counts are kept, where Pillow alone would lose them.
"""

import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageFile
from PIL.JpegImagePlugin import JpegImageFile

from reidbench.data.io.infrared import has_equal_channels
from reidbench.errors import UserError

File = str | os.PathLike[str]

MOST_PIXELS = 40_000_000
ORIENTATION_TAG = 274  # in TIFF and EXIF alike
_MAKE_TAG = 271
_DJI_SENSOR = (640, 512)  # width and height
EXPORT_ADVICE = "Export the temperatures as a floating-point TIFF with the camera's own software."
_TIFF_HEADERS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "WEBP")
_FIRST_BYTES = 2**16
# A JPEG with no metadata: the JFIF header, quantisation tables, and then its height, width and channels.
_BARE_JPEG = re.compile(
    rb"\xff\xd8\xff\xe0\0\x10JFIF\0.{9}(?:\xff\xdb\0\x43.{65})+\xff\xc0\0.\x08(..)(..)([\x01\x03])", re.DOTALL
)


class Raster(NamedTuple):
    values: np.ndarray  # (H, W) or (H, W, 3), upright
    alpha: np.ndarray | None = None
    white: int | None = None  # a PGM's or PPM's maxval
    frames: int = 1  # in the file; `values` is the first
    preview: bool = False  # `values` is only a radiometric JPEG's picture of its counts
    thermogram: Any = None  # flyr's, of a FLIR file; `values` is then its °C


def require_size(height: int, width: int) -> None:
    if not 0 < height * width <= MOST_PIXELS:
        raise UserError(f"it is {width}×{height}, and an image must have 1 to {MOST_PIXELS:,} pixels.")


def upright(values: np.ndarray, orientation: int | None) -> np.ndarray:
    """Turn and mirror stored rows and columns as a TIFF or EXIF orientation, 1 to 8, says."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        values = values[:, ::-1]
    if orientation in (3, 4, 7, 8):
        values = values[::-1]
    return np.ascontiguousarray(values)


def read_raster(path: File, *, as_mask: bool = False, as_shown: bool = False) -> Raster:
    """Read a file in the format that its first bytes name.

    With `as_shown`, a DJI radiometric JPEG gives its preview in place of its counts.
    """
    if os.fspath(path).lower().endswith(".npy"):
        mapped = as_picture(np.lib.format.open_memmap(path, mode="r"), kinds="buif")  # never unpickles
        values = np.array(mapped, mapped.dtype.newbyteorder("="))
        return Raster(values, white=1 if values.dtype == bool else None)
    with open(path, "rb", buffering=0) as file:
        start = file.read(_FIRST_BYTES)
    if len(start) < _FIRST_BYTES and (header := _BARE_JPEG.match(start)):
        with suppress(ValueError):  # it is damaged, and `PIL.Image.open` will say how
            return _bare_jpeg(header)
    if start.startswith(_TIFF_HEADERS):
        from reidbench.data.io.tiff import read_tiff  # tifffile is slow to import

        return read_tiff(path, as_mask=as_mask)
    brands = start[8:32] if start[4:8] == b"ftyp" else b""
    is_avif = b"avif" in brands or b"avis" in brands
    if is_avif and "AVIF" not in PIL.Image.registered_extensions().values():
        raise UserError('it is an AVIF image. Convert it, or run: pip install "pillow>=11.3"')
    if brands.startswith(_HEIC_BRANDS) and not is_avif:
        return _heic(path)
    with PIL.Image.open(path, formats=("AVIF",) if is_avif else _PILLOW_FORMATS) as picture:
        require_size(picture.height, picture.width)
        if isinstance(picture, JpegImageFile):
            return _jpeg(path, picture, as_shown)
        if picture.format == "PPM" and picture.mode in ("L", "I", "RGB"):
            return _netpbm(path, picture)
        if picture.format == "PNG" and picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile):
            return _deep_png(path, picture)
        raster = pillow_raster(picture, as_mask=as_mask)
        # Pillow before 10.3 gives a 16-bit PNG as 32-bit integers.
        values = raster.values.astype(np.uint16) if picture.mode == "I" else raster.values
        return Raster(values, raster.alpha, frames=getattr(picture, "n_frames", 1))


def _bare_jpeg(header: re.Match[bytes]) -> Raster:
    """Call Pillow's decoder directly, which saves a quarter of the time that a person crop takes."""
    height, width, channels = (int.from_bytes(field, "big") for field in header.groups())
    require_size(height, width)
    mode = "L" if channels == 1 else "RGB"
    return Raster(np.array(PIL.Image.frombytes(mode, (width, height), header.string, "jpeg", mode, "")))


def _heic(path: File) -> Raster:
    import pillow_heif

    picture = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)  # it comes upright
    require_size(*picture.size[::-1])
    values = np.atleast_3d(np.array(picture))
    alpha = values[..., -1] if picture.has_alpha else None
    return Raster(values[..., :3] if values.shape[2] > 2 else values[..., 0], alpha, frames=len(picture))


def as_picture(values: np.ndarray, kinds: str = "uif") -> np.ndarray:
    """Check an array's shape, type and size, and return it as (H, W) or (H, W, 3)."""
    if values.ndim < 2 or values.shape[2:] not in ((), (1,), (3,)) or values.dtype.kind not in kinds:
        raise UserError(
            f"it holds {values.dtype} of shape {values.shape}, and not numbers of shape (H, W) or (H, W, 3). "
            "Channels come last, in the order red, green, blue."
        )
    require_size(*values.shape[:2])
    return values[..., 0] if values.shape[2:] == (1,) else values


def pillow_raster(picture: PIL.Image.Image, *, as_mask: bool = False) -> Raster:
    """With `as_mask`, a palette image gives its indices, and alpha is kept."""
    if picture.mode in ("L", "RGB", "F") or picture.mode.startswith("I") or (as_mask and picture.mode == "1"):
        return Raster(_upright(np.array(picture), picture))
    shown = _upright(np.array(picture.convert("RGBA")), picture)
    values, alpha = shown[..., :3], shown[..., 3]
    if as_mask and picture.mode == "P":
        indices = _upright(np.array(picture), picture)
        # A PNG optimiser may turn a grey mask into a palette in which black is not index 0.
        was_grey = has_equal_channels(values) and values.any() and indices[values[..., 0] == 0].any()
        return Raster(values if was_grey else indices, alpha)
    return Raster(values, alpha)


def _upright(values: np.ndarray, loaded: PIL.Image.Image) -> np.ndarray:
    """Apply the EXIF orientation. Load the picture first, since a PNG's EXIF may follow its pixels."""
    return upright(values, loaded.getexif().get(ORIENTATION_TAG)) if "exif" in loaded.info else values


def _jpeg(path: File, picture: JpegImageFile, as_shown: bool) -> Raster:
    if any(data.startswith(b"FLIR\0") for _, data in picture.applist):
        return _read_flir(path)
    if not (segments := sum(name in ("APP3", "APP4") for name, _ in picture.applist)):
        return pillow_raster(picture)
    counts = _dji_counts(picture)
    if counts is not None and not as_shown:
        return Raster(counts)
    # Sensor data fills many segments, so the file is known as radiometric even if its counts are unreadable.
    is_preview = counts is not None or segments > 2 or _made_by_dji(picture)
    return pillow_raster(picture)._replace(preview=is_preview)


def _netpbm(path: File, picture: PIL.ImageFile.ImageFile) -> Raster:
    """Read a PGM or PPM file. Pillow parses only the header, since its decoder would rescale the counts."""
    codec, _, offset, arguments = picture.tile[0]
    white = 65535 if picture.mode == "I" else 255
    if isinstance(arguments, tuple) and codec != "raw":
        white = int(arguments[-1])
    shape = (picture.height, picture.width, 3) if picture.mode == "RGB" else (picture.height, picture.width)
    count = int(np.prod(shape))
    with open(path, "rb") as file:
        file.seek(offset)
        if codec == "ppm_plain":
            values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", file.read()), np.int64, sep=" ")[:count]
        else:
            values = np.fromfile(file, ">u2" if white > 255 else "u1", count)
    if len(values) < count:
        raise ValueError("it is cut short")
    if values.min() < 0 or values.max() > white:
        raise ValueError(f"it holds values outside 0 to its maxval, {white}")
    return Raster(values.astype(np.uint16 if white > 255 else np.uint8).reshape(shape), white=white)


def _deep_png(path: File, picture: PIL.Image.Image) -> Raster:
    """Read a 16-bit colour PNG with OpenCV, since Pillow would cut it to 8 bits."""
    import cv2

    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("it is damaged")
    picture.load()
    values = _upright(values, picture)
    return Raster(values[..., 2::-1], values[..., 3] if values.shape[2] == 4 else None)


def _read_flir(path: File) -> Raster:
    import flyr

    try:
        thermogram = flyr.unpack(os.fspath(path))
        return Raster(thermogram.celsius, thermogram=thermogram)
    except Exception as error:
        raise UserError(
            f"flyr cannot read this camera's radiometric data ({type(error).__name__}: {error}). "
            + EXPORT_ADVICE
        ) from error


def _dji_counts(picture: JpegImageFile) -> np.ndarray | None:
    """Return the sensor's 16-bit counts, if the file has a block of exactly their size."""
    if picture.size == _DJI_SENSOR[::-1]:  # an editor turned the preview, and left the counts as they were
        return None
    for marker in ("APP3", "APP4"):  # the Zenmuse XT S uses APP4
        block = b"".join(data for name, data in picture.applist if name == marker)
        for enlargement in (1, 2):  # "super resolution" doubles the preview alone
            height, width = picture.height // enlargement, picture.width // enlargement
            if block and len(block) == 2 * height * width and (marker == "APP3" or _made_by_dji(picture)):
                counts = np.frombuffer(block, "<u2").reshape(height, width)
                return upright(counts, picture.getexif().get(ORIENTATION_TAG))
    return None


def _made_by_dji(picture: JpegImageFile) -> bool:
    return str(picture.getexif().get(_MAKE_TAG)).startswith("DJI")


def save_pixels(path: Path, pixels: np.ndarray) -> None:
    """Save pixels losslessly: as .npy or .tiff if the path ends so, and otherwise as PNG."""
    import cv2

    content = io.BytesIO()  # given the file itself, a library may miss that a full disk cut it short
    if path.suffix == ".npy":
        np.save(content, pixels, allow_pickle=False)
    elif path.suffix == ".tiff":
        PIL.Image.fromarray(pixels).save(content, "TIFF")
    else:  # OpenCV encodes PNGs far more quickly
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
        content.write(cv2.imencode(".png", bgr)[1].data)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.getbuffer())
