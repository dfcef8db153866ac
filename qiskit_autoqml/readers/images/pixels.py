"""One image file as grey levels or colours in [0, 1], from that file alone."""

import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from qiskit_autoqml.features.colour import luminance, with_colour
from qiskit_autoqml.support.extras import import_extra

MAX_PIXELS = 80_000_000

# Pillow knows many more, some of which start other programs or match any file.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm"),
    *(".tif", ".tiff", ".webp", ".jp2", *_DICOM_SUFFIXES),
    # These cannot be read, but must not pass for clutter.
    *(".heic", ".heif", ".avif", ".nii", ".nii.gz"),
)
_DICOM_DISPLAY_GROUPS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
# EXIF orientation -> (transpose, then the step through rows, then through columns).
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

Shape = tuple[int, int]


def has_image_suffix(name: str) -> bool:
    """Whether a file's name says that it is an image."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def holds_image(path: Path) -> bool:
    """Whether a file's name or first bytes say that it is an image, and not clutter."""
    if has_image_suffix(path.name):
        return True
    try:
        if not is_dicom(path):
            Image.open(path, formats=_FORMATS).close()
    except UnidentifiedImageError:
        return False
    except Exception:
        # It starts as an image does or cannot be opened, and reading it will say so.
        return True
    return True


def is_dicom(path: Path) -> bool:
    """Whether a file starts as DICOM does. Scanners often give such files no extension."""
    with open(path, "rb") as file:
        return _has_dicom_mark(file)


def _has_dicom_mark(file: BinaryIO) -> bool:
    return file.read(132)[128:] == b"DICM"


def read_pixels(path: Path, shape: Shape | None, colour: bool = False) -> np.ndarray:
    """The upright image in ``path``, resized to ``shape`` unless that is ``None``.

    Its shape is (h, w), or with ``colour`` (h, w, 3).

    The result is uint8 (0 to 255) or float32 (0 to 1); `write_unit_range` evens that out.
    """
    with open(path, "rb") as file:
        try:
            # DICOM goes first, because its preamble may be a TIFF header.
            if _has_dicom_mark(file):
                return _read_dicom(file, shape, colour)
            try:
                return _read_picture(Image.open(file, formats=_FORMATS), shape, colour)
            except UnidentifiedImageError:
                if path.suffix.lower() in _DICOM_SUFFIXES:
                    return _read_dicom(file, shape, colour)
                raise ValueError(
                    "damaged, or not a PNG, JPEG, TIFF, PGM, BMP, GIF, WebP or DICOM image"
                ) from None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels; scale it down") from error
        except (ImportError, MemoryError, ValueError):
            raise
        except Exception as error:
            # The decoders answer bad bytes with almost any type of exception.
            raise ValueError(f"cannot be decoded ({' '.join(str(error).split())})") from error


def write_unit_range(pixels: np.ndarray, out: np.ndarray) -> None:
    """Store uint8 or float pixels in the float32 array ``out``, in [0, 1]."""
    if pixels.dtype == np.uint8:
        np.divide(pixels, np.float32(255), out=out)
    else:
        np.clip(pixels, 0, 1, out=out)


def stretch(values: np.ndarray) -> np.ndarray:
    """Map one image's darkest value to 0 and its brightest to 1. NaN counts as darkest."""
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    levels = values.astype(np.result_type(values.dtype, np.float32))
    levels -= low
    levels /= (high - low) or 1.0
    return np.nan_to_num(levels, copy=False, nan=0.0, posinf=1.0, neginf=0.0).astype(np.float32, copy=False)


def check_extent(height: int, width: int, frames: int = 1) -> None:
    """Refuse, before decoding, what is too large or is more than one image."""
    if height * width > MAX_PIXELS:
        raise ValueError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels; scale it down")
    if frames > 1:
        raise ValueError(f"holds {frames} frames; save the ones you want as separate files")


def _resized(levels: np.ndarray, shape: Shape | None) -> np.ndarray:
    """Pillow resizes floats one channel at a time."""
    if shape is None:
        return levels
    if levels.ndim == 3:
        return np.dstack([_resized(plane, shape) for plane in np.moveaxis(levels, 2, 0)])
    return np.asarray(Image.fromarray(levels).resize(shape[::-1], Image.Resampling.BILINEAR))


def _read_picture(image: Any, shape: Shape | None, colour: bool) -> np.ndarray:
    # A camera's JPEG (MPO) carries previews and depth maps as further frames.
    check_extent(image.height, image.width, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    deep = image.mode in ("I", "F") or image.mode.startswith("I;16")
    deep_colour = not deep and any(re.search(";16[BLN]", str(tile.args)) for tile in image.tile)
    if image.format == "TIFF":
        # Pillow turns a TIFF upright as it loads, and then drops the orientation tag.
        image.load()
    transpose, row_step, column_step = _UPRIGHT.get(
        image.getexif().get(ExifTags.Base.Orientation), (False, 1, 1)
    )
    if transpose and shape is not None:
        shape = shape[::-1]
    mode = "RGB" if colour and image.mode != "L" else "L"
    # For JPEG, this decodes at down to an eighth of the resolution, and for grey the luminance only.
    draft = image.draft(mode, shape and shape[::-1])
    if deep:
        levels = stretch(np.asarray(image))
        # Pillow inverts white-is-zero TIFFs only up to 8 bits.
        inverted = image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0
        pixels = _resized(1 - levels if inverted else levels, shape)
    elif deep_colour:
        pixels = _resized(stretch(np.asarray(_converted(image, mode))), shape)
    else:
        image = _converted(image, mode)
        if shape is not None:
            image = image.resize(shape[::-1], Image.Resampling.BILINEAR, draft[1] if draft else None)
        pixels = np.asarray(image)
    upright = (pixels.swapaxes(0, 1) if transpose else pixels)[::row_step, ::column_step]
    return with_colour(upright[None], colour)[0]


def _converted(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data:
        # On white, as viewers show it: the colours stored under transparent pixels are arbitrary.
        colours = image.convert("RGBA")
        page = Image.new(mode, image.size, "white")
        page.paste(colours.convert(mode), mask=colours.getchannel("A"))
        return page
    if image.mode == "LAB" and mode == "L":
        return image.getchannel("L")
    return image if image.mode == mode else image.convert(mode)


def _lift_functional_groups(scan: Any) -> None:
    """Enhanced DICOM keeps its rescaling and window in functional groups, where pydicom does not look."""
    for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for groups in scan.get(name, [])[:1]:
            for group in _DICOM_DISPLAY_GROUPS:
                for settings in groups.get(group, [])[:1]:
                    scan.update(settings)


def _read_dicom(file: BinaryIO, shape: Shape | None, colour: bool) -> np.ndarray:
    pydicom = import_extra("pydicom", "dicom")
    file.seek(0)
    scan = pydicom.dcmread(file, force=True, defer_size="1 MB")
    if not any(name in scan for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise ValueError(f"holds no DICOM pixel data (modality: {scan.get('Modality', 'unknown')})")
    check_extent(scan.Rows, scan.Columns, int(scan.get("NumberOfFrames") or 1))
    if "TransferSyntaxUID" not in scan.file_meta:
        scan.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    values = scan.pixel_array
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        values = pydicom.pixels.apply_color_lut(values, scan)
    elif values.ndim == 2:
        _lift_functional_groups(scan)
        values = pydicom.pixels.apply_modality_lut(values, scan)
        if "VOILUTSequence" in scan:
            # The table is indexed by whole numbers, and rescaling gives floats.
            values = pydicom.pixels.apply_voi(np.rint(values).astype(np.int64), scan)
        elif scan.get("WindowWidth"):
            values = pydicom.pixels.apply_windowing(values, scan)
    is_8_bit = values.dtype == np.uint8 and scan.BitsStored == 8
    values = luminance(values) if values.ndim == 3 and not colour else values
    levels = values / np.float32(255) if is_8_bit else stretch(values)
    if scan.PhotometricInterpretation == "MONOCHROME1":
        levels = 1 - levels
    return with_colour(_resized(levels, shape)[None], colour)[0]
