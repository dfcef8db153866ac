import numpy as np
import pytest
from PIL import Image

from qiskit_autoqml.readers.data import load_data
from qiskit_autoqml.readers.images.load import load_images


def noise(seed, shape=(12, 12)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def write(root, *names, seed=None):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(number if seed is None else seed)).save(root / name, "PNG")


def test_class_folders_with_clutter(tmp_path):
    write(tmp_path, "no/a.png", "no/deeper/b.JPG", "yes/c", "loose.png", ".cache/d.png", "__MACOSX/e.png")
    (tmp_path / "empty").mkdir()
    for name in (".DS_Store", "yes/Thumbs.db", "yes/._c.png", "yes/notes.txt"):
        (tmp_path / name).write_text("clutter")
    (tmp_path / "no/loop").symlink_to(tmp_path)
    images = load_images(tmp_path, size=None)
    assert images.target.tolist() == ["no", "no", "yes"]
    assert images.data.dtype == np.float32
    np.testing.assert_allclose(images.data, np.stack([noise(seed) for seed in range(3)]) / 255, atol=1e-7)
    assert images.split is images.groups is None
    assert all(name in " ".join(images.notes) for name in ("notes.txt", "loose.png", "empty"))
    assert load_images(tmp_path).data.shape == (3, 250, 250)


@pytest.mark.parametrize("pattern", ["{split}/{label}", "archive/{split}/{label}", "{label}/{split}"])
def test_split_folders(tmp_path, pattern):
    folders = {"Training": "train", "valid": "val", "test": "test"}
    write(
        tmp_path,
        *(pattern.format(split=s, label=c) + f"/{folders[s]}-{c}.png" for s in folders for c in "ab"),
    )
    images = load_images(tmp_path, size=8)
    assert len(images.data) == 6
    for name, split, label in zip(images.filenames, images.split, images.target, strict=True):
        assert name.endswith(f"{split}-{label}.png")


def test_a_class_may_be_called_train(tmp_path):
    write(tmp_path, "bus/a.png", "train/b.png")
    images = load_images(tmp_path, size=8)
    assert (images.target.tolist(), images.split) == (["bus", "train"], None)


def test_duplicates_are_reported(tmp_path):
    write(tmp_path, *(f"train/a/{number}.png" for number in range(6)))
    write(tmp_path, "test/b/copy.png", seed=0)
    found, across, conflicting = load_images(tmp_path, size=12).notes
    assert "6 are distinct" in found
    assert "across splits" in across
    assert "conflicting labels" in conflicting
    assert all("copy.png" in note and "0.png" in note for note in (found, across, conflicting))


def test_pixels_do_not_depend_on_the_batch(tmp_path):
    write(tmp_path, "a.png", "x/y/b.png")
    Image.fromarray(noise(5, (40, 30)).astype(np.uint16) * 9).save(tmp_path / "x/c.tif")
    together = load_images(tmp_path, size=(9, 20), labelled=False)
    assert together.target is None
    assert together.data.shape == (3, 9, 20)
    for name, image in zip(together.filenames, together.data, strict=True):
        np.testing.assert_array_equal(load_images(name, size=(9, 20), n_jobs=1).data[0], image)
    backwards = load_images(list(together.filenames[::-1]), size=(9, 20))
    np.testing.assert_array_equal(backwards.data, together.data[::-1])
    with pytest.raises(ValueError, match=r"c.tif is 30 x 40"):
        load_images(tmp_path, size=None, labelled=False)


def test_a_damaged_image_stops_the_load_unless_skipping_is_asked_for(tmp_path):
    write(tmp_path, "a/1.png", "b/2.png")
    (tmp_path / "a/0.jpg").write_text("<html>Not found</html>")
    with pytest.raises(ValueError, match=r"0.jpg: damaged"):
        load_images(tmp_path)
    images = load_images(tmp_path, size=None, skip_unreadable=True)
    assert images.target.tolist() == ["a", "b"]
    np.testing.assert_allclose(images.data[1], noise(1) / 255, atol=1e-7)
    assert "0.jpg" in images.notes[0]


@pytest.mark.parametrize("name", ["scans/{}.png", "scans\\{}.png", "{}.png", "{}"])
def test_table_of_file_names(tmp_path, name):
    write(tmp_path, "scans/p.png", "scans/q.png", "scans/r.png")
    rows = [("r", "ill;test;7"), ("p", "well;train;8"), ("q", ";train;8")]
    lines = "".join(f"{name.format(stem)};{rest}\n" for stem, rest in rows)
    (tmp_path / "list.csv").write_text("image;finding;set;patient\n" + lines)
    images = load_data(tmp_path / "list.csv", size=None, groups="patient")
    assert images.kind == "images"
    np.testing.assert_allclose(images.data, np.stack([noise(2), noise(0)]) / 255, atol=1e-7)
    assert images.target.tolist() == ["ill", "well"]
    assert images.split.tolist() == ["test", "train"]
    assert images.groups.tolist() == ["7", "8"]
    assert len(load_images(tmp_path / "list.csv", size=4, labelled=False).data) == 3


def test_table_of_file_names_without_a_header_or_a_file(tmp_path):
    write(tmp_path, "a.png", "b.png")
    (tmp_path / "list.csv").write_text("a.png,0\nb.png,1\n")
    assert load_data(tmp_path / "list.csv", size=4).target.tolist() == [0, 1]
    (tmp_path / "b.png").unlink()
    with pytest.raises(FileNotFoundError, match=r"'b.png' \(line 2\) is not there"):
        load_data(tmp_path / "list.csv")


def test_measurements_beside_file_names_are_a_table(tmp_path):
    lines = "".join(f"{n}.png,{n}.5,{n}.25,{n}.125,{n % 2}\n" for n in range(10))
    (tmp_path / "t.csv").write_text("file,a,b,c,label\n" + lines)
    table = load_data(tmp_path / "t.csv", size=8)
    assert (table.kind, list(table.data), table.split) == ("table", ["a", "b", "c"], None)
    with pytest.raises(TypeError, match="sise"):
        load_data(tmp_path / "t.csv", sise=8)


def test_medmnist_archive(tmp_path):
    stack, labels = noise(0, (6, 28, 28)), np.arange(6)[:, None] % 2
    parts = {"test": slice(5, 6), "train": slice(0, 4), "val": slice(4, 5)}
    arrays = {
        f"{s}_{role}": a[rows]
        for s, rows in parts.items()
        for role, a in (("images", stack), ("labels", labels))
    }
    np.savez(tmp_path / "set.npz", **arrays)
    images = load_data(tmp_path / "set.npz")
    np.testing.assert_allclose(images.data, stack / 255, atol=1e-7)
    assert images.target.tolist() == [0, 1] * 3
    assert images.split.tolist() == ["train"] * 4 + ["val", "test"]
    assert load_images(tmp_path / "set.npz", size=250).data.shape == (6, 250, 250)


@pytest.mark.parametrize(
    "convert",
    [lambda a: a / 255, lambda a: a.astype(int), lambda a: np.stack([a] * 3, -1), lambda a: a[:, None]],
)
def test_other_array_conventions(tmp_path, convert):
    stack = noise(0, (3, 9, 9))
    np.savez(tmp_path / "set.npz", X=convert(stack), y=np.eye(3))
    images = load_images(tmp_path / "set.npz")
    np.testing.assert_allclose(images.data, stack / 255, atol=1e-6)
    assert (images.target.tolist(), images.split) == ([0, 1, 2], None)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((2, 8, 8, 8))}, "slices of a volume"),
        ({"images": np.zeros((2, 8, 8)), "labels": np.ones((2, 3))}, "exactly one label"),
        ({"images": np.array([None])}, "Python objects"),
        ({"other": np.zeros(2)}, "no image array"),
    ],
)
def test_unusable_archives(tmp_path, arrays, message):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_images(tmp_path / "set.npz")


def test_bad_requests(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_images(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no images"):
        load_images(tmp_path)
    write(tmp_path, "a.png")
    with pytest.raises(ValueError, match="size must be"):
        load_images(tmp_path, size=0)
    with pytest.raises(ValueError, match="table of file names"):
        load_images(tmp_path, groups="patient")
    with pytest.raises(MemoryError, match="smaller size"):
        load_images([tmp_path / "a.png"] * 20_000, size=8000)
