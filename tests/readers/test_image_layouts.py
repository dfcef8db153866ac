"""Folders and label tables as data sets are published."""

import shutil
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qiskit_autoqml.readers.data import load_data
from qiskit_autoqml.readers.images.load import load_images


def write(root, *names):
    """A noisy image for each name, or a black and white one if the name ends with "!". "#" is 0 to 2."""
    for name in {name.replace("#", str(number)) for name in names for number in range(3)}:
        pixels = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (12, 12), np.uint8)
        path = root / name.rstrip("!")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(255 * (pixels > 128).astype(np.uint8) if "!" in name else pixels).save(
            path, quality=98
        )


def census(images):
    splits = [None] * len(images.data) if images.split is None else images.split.tolist()
    return Counter(zip(splits, images.target.tolist(), strict=True))


@pytest.mark.parametrize(
    ("train", "test", "unlabelled"),
    [
        ("training_set/{}", "test_set/{}", "single_prediction"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}", "seg_pred/seg_pred"),
        ("train/train/{}", "test/test/{}", None),
        ("trees/TRAIN/{}", "trees/TEST_SIMPLE/{}", None),
        ("TrainingData/{}", "Testing Data/{}", None),
        ("trainset/{}", "testset/{}", None),
        ("train2017/{}", "evaluation/{}", None),
        ("Train_Alphabet/{}", "Test_Alphabet/{}", None),
        ("train/images/{}", "test/{}", None),
        ("train/{}/images", "test/{}/images", "val/images"),
        ("train/{}", "test/{}", "val/unknown"),
        ("train/trees/{}", "test/trees/{}", None),
        ("{}/training_set", "{}/test_set", None),
        ("train_{}", "test_{}", None),
        ("train/{}", "test/{}_Test", None),
        ("images/train/{}", "images/test/{}", None),
    ],
)
def test_split_folders_are_not_classes(tmp_path, train, test, unlabelled):
    write(tmp_path, *(f"{place.format(tree)}/#.png" for place in (train, test) for tree in ("oak", "pine")))
    if unlabelled:
        write(tmp_path, f"{unlabelled}/mystery.png")
    images = load_images(tmp_path, size=8)
    assert census(images) == {(split, tree): 3 for split in ("train", "test") for tree in ("oak", "pine")}
    for name, split, tree in zip(images.filenames, images.split, images.target, strict=True):
        assert Path(name).parent == tmp_path / {"train": train, "test": test}[split].format(tree)
    assert ("mystery.png" in " ".join(images.notes)) == bool(unlabelled)


@pytest.mark.parametrize(
    "folders",
    [
        ["freight_train", "passenger_train"],
        ["negative_test", "positive_test"],
        ["beaker", "test_tube", "train"],
        ["mask", "no_mask"],
        ["gloves", "masks"],
        ["face", "face_mask"],
        ["drawings", "photos"],
        ["class_1", "class_2"],
        ["ill/case1", "ill/case2", "well/case1", "well/case2"],
        ["ill/1", "ill/2", "ill/3", "well/1", "well/2"],
        ["cats/siamese", "cats/other", "dogs/boxer", "dogs/other"],
        ["cats/cats", "dogs/dogs"],
    ],
)
def test_classes_with_suggestive_names_stay_classes(tmp_path, folders):
    write(tmp_path, *(f"{folder}/{folder.replace('/', '')}_#.png" for folder in folders))
    images = load_images(tmp_path, size=8)
    assert census(images) == Counter((None, folder.split("/")[0]) for folder in 3 * folders)
    assert images.notes == []


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{0}/{0} (#).png", "{0}/{0} (#)_mask.png"),
        ("{0}/{0} (#).png", "{0}/{0} (#)_mask_1.png!"),
        ("{0}/ISIC_#.jpg", "{0}/ISIC_#_Segmentation.png!"),
        ("{0}/#.png", "{0}/mask_#.png!"),
        ("{0}/img_#.png", "{0}/mask_#.jpg!"),
        ("{0}/00#.bmp", "{0}/00#.png!"),
        ("{0}/cell#.bmp", "{0}/cell#-d.bmp!"),
        ("{0}/images/#.png", "{0}/masks/#.png"),
        ("{0}/#.png", "{0}/masks/#.png"),
        ("{0}/xray/#.png", "{0}/lung masks/#.png!"),
        ("images/{0}/#.png", "masks/{0}/#.png"),
        ("{0}/#.png", "ground_truth/{0}/#.png!"),
        ("{0}/#.png", "{0}_mask/#.png!"),
        ("{0}/#.png", "masks/{0}#.png!"),
        ("train/images/{0}/#.png", "train/GT/{0}/#.png!"),
    ],
)
def test_masks_are_left_out_with_a_note(tmp_path, image, mask):
    write(tmp_path, *(name.format(label) for name in (image, mask) for label in ("ill", "well")))
    images = load_images(tmp_path, size=8)
    expected = [tmp_path / image.format(c).replace("#", str(k)) for c in ("ill", "well") for k in range(3)]
    assert list(map(Path, images.filenames)) == expected
    assert images.target.tolist() == 3 * ["ill"] + 3 * ["well"]
    assert "Left out 6 segmentation masks" in images.notes[0]


def test_black_and_white_images_are_not_masks(tmp_path):
    write(tmp_path, "label/#.png!", "label/#_b.png!", "logo/#.png!")
    assert census(load_images(tmp_path, size=8)) == {(None, "label"): 6, (None, "logo"): 3}


def test_a_second_copy_of_the_set_is_skipped_and_a_different_one_refused(tmp_path):
    write(tmp_path, "set/no/#.png", "set/yes/#.png")
    shutil.copytree(tmp_path / "set", tmp_path / "copy")
    (tmp_path / "copy").rename(tmp_path / "set/tumours")
    images = load_images(tmp_path / "set", size=8)
    assert census(images) == {(None, "no"): 3, (None, "yes"): 3}
    assert "tumours, a second copy" in images.notes[0]
    write(tmp_path, "set/tumours/no/new.png")
    with pytest.raises(ValueError, match="tumours is not a copy"):
        load_images(tmp_path / "set")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["40X/ill", "40X/well", "100X/ill", "100X/well"], "100X and 40X .* same subfolders: ill, well"),
        (["a/0", "a/1", "b/0", "b/1"], "same subfolders: 0, 1"),
        (["images_part_1", "images_part_2"], "portions of one set.* images_part_1, images_part_2"),
        (["fold1/train/a", "fold1/test/a", "fold2/train/a", "fold2/test/a"], "fold1, fold2"),
        (["set/train/a", "set/test/a", "examples"], "set is divided into splits, unlike examples"),
        (
            ["train/steam", "train/diesel", "bus/red", "bus/blue"],
            "train may be a split, or a class beside bus",
        ),
        (["train/cat", "train/dog", "test/0", "test/1"], r"test folders \(0, 1\) match none"),
    ],
)
def test_doubtful_layouts_are_refused_by_name(tmp_path, folders, message):
    write(tmp_path, *(f"{folder}/#.png" for folder in folders))
    with pytest.raises(ValueError, match=message):
        load_images(tmp_path)
    assert len(load_images(tmp_path, size=4, labelled=False).data) == 3 * len(folders)


def test_class_folder_settles_the_doubt(tmp_path):
    write(tmp_path, *(f"{s}/{z}/{c}/#.png" for s in ("train", "test") for z in ("40X", "100X") for c in "ab"))
    for name, classes in (("a", "ab"), ("40X", ("40X", "100X"))):
        expected = {(split, label): 6 for split in ("train", "test") for label in classes}
        assert census(load_images(tmp_path, size=8, class_folder=name)) == expected
    with pytest.raises(ValueError, match="class_folder='c' is not a folder"):
        load_images(tmp_path, class_folder="c")


@pytest.mark.parametrize(
    "folders", [["train_images", "test_images"], ["train/images", "val/images"], ["images"]]
)
def test_folders_that_name_no_class_give_no_labels(tmp_path, folders):
    write(tmp_path, *(f"{folder}/#.png" for folder in folders))
    images = load_images(tmp_path, size=8)
    assert (images.target, len(images.data)) == (None, 3 * len(folders))


def test_a_patients_folder_is_a_group(tmp_path):
    write(tmp_path, "ill/patient_1/#.png", "ill/patient_2/#.png", "well/patient_3/#.png")
    assert load_images(tmp_path, size=8).groups.tolist() == [f"patient_{k}" for k in "111222333"]


@pytest.mark.parametrize("header", ["image ID,class label", "id,kind"])
@pytest.mark.parametrize("name", ["00#.bmp", "#.png", "images/img_0#.jpg"])
def test_numeric_ids_find_their_files(tmp_path, header, name):
    write(tmp_path, name, "00#.png!" if name.endswith("bmp") else name)
    (tmp_path / "labels.csv").write_text(f"{header}\n2,1\n0,2\n1,1\n")
    images = load_data(tmp_path / "labels.csv", size=8)
    assert list(map(Path, images.filenames)) == [tmp_path / name.replace("#", k) for k in "201"]
    assert images.target.tolist() == [1, 2, 1]


def test_numeric_ids_that_match_no_file_are_named(tmp_path):
    write(tmp_path, "00#.bmp")
    (tmp_path / "labels.csv").write_text("image ID,label\n7,a\n8,b\n9,a\n")
    with pytest.raises(FileNotFoundError, match=r"'7' \(line 2\) is not there"):
        load_data(tmp_path / "labels.csv")


def test_numbered_measurements_beside_numbered_images_are_a_table(tmp_path):
    write(tmp_path, "#.png")
    (tmp_path / "t.csv").write_text("id,length,label\n0,1.5,a\n1,2.5,b\n2,0.5,a\n")
    assert load_data(tmp_path / "t.csv").kind == "table"


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("file,ill,well", ["1,0", "0,1", "1.0,0.0"]),
        ("file,kind,mask", ["ill,m0.png", "well,m1.png", "ill,m2.png"]),
        ("file,class name,age", ["ill,30", "well,40", "ill,50"]),
    ],
)
def test_the_label_is_found_among_other_columns(tmp_path, header, rows):
    write(tmp_path, "a#.png")
    (tmp_path / "t.csv").write_text("\n".join([header, *(f"a{k}.png,{row}" for k, row in enumerate(rows))]))
    assert load_data(tmp_path / "t.csv", size=8).target.tolist() == ["ill", "well", "ill"]


def test_images_to_predict_are_no_class(tmp_path):
    write(tmp_path, "yes/#.png", "no/#.png", "pred/#.png")
    images = load_images(tmp_path, size=8)
    assert census(images) == {(None, "yes"): 3, (None, "no"): 3}
    assert "Skipped 3 images outside the class folders" in images.notes[0]
    (tmp_path / "pred").rename(tmp_path / "test_images")
    with pytest.raises(ValueError, match="test_images may be a split without labels"):
        load_images(tmp_path, size=8)
    assert len(census(load_images(tmp_path, size=8, class_folder="yes"))) == 3
