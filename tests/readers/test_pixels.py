import io

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageOps
from pydicom.dataset import Dataset

from qiskit_autoqml.readers.images import pixels
from qiskit_autoqml.readers.images.load import load_images

RAMP = np.linspace(0, 1, 24 * 32).reshape(24, 32)
GREY = np.rint(255 * RAMP).astype(np.uint8)


def read(path, size=None):
    return load_images(path, size=size).data[0]


def save_dicom(path, values, photometric="MONOCHROME2", **tags):
    scan = Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(values, photometric, 8 * values.itemsize)
    for name, value in tags.items():
        setattr(scan, name, value)
    scan.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "no_extension"])
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "PPM", "BMP", "WEBP", "GIF"])
def test_content_decides_the_format(tmp_path, kind, name):
    Image.fromarray(GREY).save(tmp_path / name, kind, **({"quality": 95} if kind in ("JPEG", "WEBP") else {}))
    np.testing.assert_allclose(read(tmp_path / name), RAMP, atol=0.025)


@pytest.mark.parametrize(
    ("name", "dtype", "low", "high"),
    [
        ("a.png", "<u2", 291, 694),
        ("a.tif", ">u2", 291, 694),
        ("a.pgm", "<u2", 0, 4095),
        ("a.tif", "<i4", -1000, 3000),
        ("a.tif", "<f4", -1e-3, 2e-3),
    ],
)
def test_deep_images_keep_their_contrast(tmp_path, name, dtype, low, high):
    Image.fromarray((low + RAMP * (high - low)).astype(dtype)).save(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name), RAMP, atol=0.003)


def test_nan_pixels_are_black(tmp_path):
    Image.fromarray(np.array([[np.nan, 2, 3, 4, np.inf]], np.float32)).save(tmp_path / "a.tif")
    assert read(tmp_path / "a.tif").tolist() == [[0, 0, 0.5, 1, 1]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillow(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (3, 4), np.uint8)).resize((32, 24))
    picture.save(path, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))).convert("L")
    np.testing.assert_allclose(read(path), np.asarray(upright) / 255, atol=0.01)
    smaller = upright.resize((20, 18), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(read(path, (18, 20)), np.asarray(smaller) / 255, atol=0.02)


@pytest.mark.parametrize(
    ("mode", "name"), [("P", "a.png"), ("CMYK", "a.jpg"), ("RGBA", "a.png"), ("RGB", "a.jpg")]
)
def test_colour_becomes_luminance(tmp_path, mode, name):
    Image.new("RGB", (16, 16), (204, 102, 51)).convert(mode).save(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name), 0.299 * 0.8 + 0.587 * 0.4 + 0.114 * 0.2, atol=0.01)


def test_transparent_pixels_are_white_whatever_they_hide(tmp_path):
    colours = np.array([[[9, 200, 30, 0], [0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 51]]], np.uint8)
    Image.fromarray(colours).save(tmp_path / "a.png")
    np.testing.assert_allclose(read(tmp_path / "a.png"), [[1, 1, 0, 0.8]], atol=0.005)


def test_large_jpeg_decoded_at_low_resolution_matches_a_full_decode(tmp_path):
    picture = Image.radial_gradient("L").resize((1003, 701)).convert("RGB")
    picture.save(tmp_path / "a.jpg", quality=95)
    expected = np.asarray(picture.convert("L").resize((50, 50), Image.Resampling.BILINEAR)) / 255
    np.testing.assert_allclose(read(tmp_path / "a.jpg", 50), expected, atol=0.015)


@pytest.mark.parametrize(
    ("photometric", "tags", "expected"),
    [
        ("MONOCHROME2", {}, RAMP),
        ("MONOCHROME1", {}, 1 - RAMP),
        ("MONOCHROME2", {"RescaleSlope": -2, "RescaleIntercept": 5}, 1 - RAMP),
        (
            "MONOCHROME2",
            {"RescaleSlope": 1, "RescaleIntercept": -500, "WindowCenter": 0, "WindowWidth": 1000},
            np.clip(2 * RAMP - 0.5, 0, 1),
        ),
    ],
)
def test_dicom_is_shown_as_a_viewer_would(tmp_path, photometric, tags, expected):
    path = save_dicom(tmp_path / "IM0001", (2000 * RAMP - 500).astype(np.int16), photometric, **tags)
    np.testing.assert_allclose(read(path), expected, atol=0.003)


def test_multi_frame_images_are_named(tmp_path):
    save_dicom(tmp_path / "cine.dcm", np.stack([GREY] * 4))
    Image.fromarray(GREY).save(tmp_path / "pages.tif", save_all=True, append_images=[Image.fromarray(GREY)])
    with pytest.raises(ValueError, match=r"(?s)cine.dcm: holds 4 frames.*pages.tif: holds 2 frames"):
        load_images(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "webp", "pgm", "dcm"])
@pytest.mark.parametrize("share", [0, 0.05, 0.7])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_cut_files_are_named(tmp_path, suffix, share):
    path, noise = tmp_path / f"cut.{suffix}", np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    if suffix == "dcm":
        save_dicom(path, noise)
    else:
        Image.fromarray(noise).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"cut.{suffix}: "):
        load_images(tmp_path)


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "huge.pgm").write_bytes(b"P5 %d %d 255 " % (side, side))
    with pytest.raises(ValueError, match=f"limit of {pixels.MAX_PIXELS:,} pixels"):
        load_images(tmp_path)


@pytest.mark.parametrize("place", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
def test_enhanced_dicom_is_rescaled_and_windowed(tmp_path, place):
    rescaling, window, groups = Dataset(), Dataset(), Dataset()
    rescaling.RescaleSlope, rescaling.RescaleIntercept = 1, -500
    window.WindowCenter, window.WindowWidth = 0, 1000
    groups.PixelValueTransformationSequence, groups.FrameVOILUTSequence = [rescaling], [window]
    path = save_dicom(tmp_path / "a.dcm", (2000 * RAMP - 500).astype(np.int16), **{place: [groups]})
    np.testing.assert_allclose(read(path), np.clip(2 * RAMP - 0.5, 0, 1), atol=0.003)


@pytest.mark.parametrize("size", [None, (6, 8)])
@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("P", "a.png"),
        ("CMYK", "a.jpg"),
        ("RGBA", "a.png"),
        ("RGB", "a.jpg"),
        ("LAB", "a.tif"),
        ("RGB", "a.dcm"),
    ],
)
def test_colour_is_kept_on_request(tmp_path, mode, name, size):
    picture = Image.new("RGB", (16, 12), (204, 102, 51)).convert(mode)
    if name.endswith("dcm"):
        save_dicom(tmp_path / name, np.asarray(picture), "RGB")
    else:
        picture.save(tmp_path / name)
    for colour in (True, "auto"):
        images = load_images(tmp_path / name, size=size, colour=colour).data
        np.testing.assert_allclose(images, np.tile([0.8, 0.4, 0.2], (1, *(size or (12, 16)), 1)), atol=0.015)
    assert "colour=True" in load_images(tmp_path / name, size=size).notes[0]
    assert load_images(tmp_path / name, size=size, colour=False).notes == []


def test_colour_images_are_turned_upright(tmp_path):
    colours, exif = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), Image.Exif()
    exif[274] = 6
    Image.fromarray(colours).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(read(tmp_path / "a.png", (4, 3, 3)), np.rot90(colours, -1) / 255, atol=1e-6)


def test_grey_files_saved_as_rgb_stay_grey_despite_a_tinted_few(tmp_path):
    for number in range(8):
        tint = [40, 0, 0] if number == 0 else [2, 0, 1]
        Image.fromarray((0.8 * GREY[..., None] + tint).astype(np.uint8)).save(tmp_path / f"{number}.jpg")
    Image.fromarray(GREY.astype(np.uint16)).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(load_images(tmp_path, colour="auto").data, load_images(tmp_path).data)
    deep = load_images(tmp_path, size=None, colour=True).data[-1]
    np.testing.assert_allclose(deep, np.dstack([RAMP] * 3), atol=0.003)


def test_one_colourful_class_is_enough(tmp_path):
    stack = np.repeat(np.random.default_rng(0).integers(0, 256, (40, 6, 6, 1), np.uint8), 3, axis=3)
    stack[-3:, ..., 0] = 255
    np.savez(
        tmp_path / "set.npz",
        x_train=stack[:20],
        y_train=[0] * 20,
        x_test=stack[20:],
        y_test=[0] * 17 + [1] * 3,
    )
    np.testing.assert_allclose(load_images(tmp_path / "set.npz", colour="auto").data, stack / 255, atol=1e-6)
    assert load_images(tmp_path / "set.npz").data.shape == (40, 6, 6)
