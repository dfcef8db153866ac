import numpy as np
import pandas as pd
import pytest

from qiskit_autoqml.features.duplicates import duplicate_groups
from qiskit_autoqml.features.resize import resize_images
from qiskit_autoqml.features.splits import assign_folds, hold_out, row_groups, stratified_subset


def smooth_images(count, rng):
    return resize_images(rng.random((count, 8, 8)), (64, 64))


def test_brighter_rescaled_and_noisy_copies_are_grouped():
    rng = np.random.default_rng(0)
    images = smooth_images(30, rng)
    copies = [
        images[:1],
        0.5 * images[1:2] + 0.2,
        resize_images(resize_images(images[2:3], (40, 40)), (64, 64)),
    ]
    copies.append(images[3:4] + 0.01 * rng.normal(size=(64, 64)))
    groups = duplicate_groups(np.concatenate([images, *copies]))
    assert groups[30:].tolist() == groups[:4].tolist()
    assert len(set(groups)) == 30


def test_a_shared_background_does_not_make_copies():
    rng = np.random.default_rng(0)
    assert len(set(duplicate_groups(smooth_images(1, rng) + 0.03 * smooth_images(30, rng)))) == 30


@pytest.mark.parametrize("columns", [2, 30])
def test_jittered_rows_are_grouped_and_dense_ones_are_not(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, columns))
    groups = duplicate_groups(np.vstack([X, X[:50] + 1e-5 * rng.normal(size=(50, columns))]))
    assert np.array_equal(groups[2000:], groups[:50])
    assert len(set(groups)) > 1990


def test_a_truth_table_is_not_collapsed():
    X = np.random.default_rng(0).integers(0, 2, (100, 2)).astype(float)
    assert len(set(row_groups(X))) == 100


@pytest.mark.parametrize("seed", range(10))
def test_no_split_separates_copies_or_groups(seed):
    rng = np.random.default_rng(seed)
    source = rng.integers(0, 60, 100)
    X, y, patients = rng.normal(size=(60, 5))[source], source % 3, rng.integers(0, 200, 100).astype(str)
    groups = row_groups(X, patients)
    for sides in [*assign_folds(y, groups, rng, repeats=2), hold_out(y, groups, rng)]:
        for key in (source, patients):
            assert (sides[:, None] == sides)[key[:, None] == key].all()
        assert len(set(sides)) > 1


def test_splits_are_stratified():
    y, rng = np.repeat([0, 1, 2], [200, 40, 2]), np.random.default_rng(0)
    assert np.bincount(y[hold_out(y, np.arange(242), rng)]).tolist() == [50, 10, 1]
    assert np.bincount(assign_folds(y, np.arange(242), rng)[0][y == 1]).tolist() == [8] * 5
    assert np.bincount(y[stratified_subset(y, 121, rng)]).tolist() == [100, 20, 2]


def test_mixed_groups_keep_the_class_shares():
    rng = np.random.default_rng(0)
    groups = np.r_[rng.integers(0, 30, 300), 30 + np.arange(300)]
    y = (rng.random(600) < np.where(groups < 30, 0.15, 0.5)).astype(int)
    for _ in range(10):
        held = hold_out(y, groups, rng)
        np.testing.assert_allclose(np.bincount(y[held]) / np.bincount(y), 0.25, atol=0.02)


def test_category_columns_do_not_widen_what_counts_as_a_copy():
    rng = np.random.default_rng(0)
    flags = np.zeros((500, 60))
    flags[np.arange(60), np.arange(60)] = 1
    assert len(set(duplicate_groups(np.c_[rng.normal(size=(500, 2)), flags]))) > 495


@pytest.mark.parametrize("levels", [(5, 6), (20, 30), (2,) * 10, (4,) * 5, (200,)])
def test_equal_rows_that_chance_explains_are_not_copies(levels):
    codes = np.random.default_rng(0).integers(0, levels, (600, len(levels)))
    frame = "v" + pd.DataFrame(codes).astype(str)
    for X in (codes, frame, pd.get_dummies(frame).to_numpy(float)):
        assert len(set(row_groups(X))) == 600


def test_categories_that_go_together_are_not_copies():
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 12, (30, 6))
    assert len(set(row_groups(patterns[rng.integers(0, 30, 600)]))) == 600
    assert len(set(row_groups(np.tile(patterns, (20, 1))))) == 30


def test_a_doubled_table_of_categories_is_copies():
    codes = np.random.default_rng(0).integers(0, 4, (500, 5))
    assert len(set(row_groups(np.r_[codes, codes]))) == len(np.unique(codes, axis=0))


@pytest.mark.parametrize("columns", [2, 8])
def test_outliers_and_skew_make_no_copies_and_hide_none(columns):
    rng = np.random.default_rng(0)
    coded = np.r_[np.full((1, columns), -9999), rng.normal(size=(399, columns))]
    for X in (coded, rng.lognormal(0, 2, (400, columns))):
        assert len(set(row_groups(X))) == 400
        assert len(set(row_groups(np.r_[X, X[1:51] * (1 + 1e-7)]))) == 400
