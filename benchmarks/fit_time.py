"""How a default fit's time grows with the classes, and how closely it keeps to max_time."""

import numpy as np
from sklearn.datasets import make_blobs
from timing import arguments, header, ratio, row, timed

from qiskit_autoqml import AutoQSVC, AutoQSVR


def blobs(rows, classes, columns=12):
    """Overlapping classes. With none, a noisy regression target."""
    X, y = make_blobs(rows, columns, centers=classes or 4, cluster_std=6, random_state=0)
    return X, y if classes else np.sin(X[:, 0] / 5) + np.random.default_rng(0).normal(0, 0.5, rows)


def fit(X, y, **settings):
    search = AutoQSVR if y.dtype.kind == "f" else AutoQSVC
    return timed(lambda: search(random_state=0, verbose=False, **settings).fit(X, y))


def classes():
    X, y = blobs(960, 80)
    header("Classes on the same 960 rows", "Seconds", "Generations", "Against 8 classes")
    fits = {count: fit(X, y % count) for count in (8, 20, 80)}
    for count, (seconds, model) in fits.items():
        row(count, f"{seconds:.1f}", len(model.history_), ratio(seconds, fits[8][0]))


def limits():
    header("Rows", "Classes", "Columns", "max_time", "Seconds", "Allowed", "Stopped by")
    long = [(10_000, count, columns) for columns in (12, 200) for count in (2, 100, None)]
    for rows, count, columns in ((300, 2, 12), (960, 80, 12), *long):
        for limit in (0.5, 4, 20):
            seconds, model = fit(*blobs(rows, count, columns), max_time=limit, generations=10**6)
            allowed = limit + max(limit / 4, 2)
            row(
                rows,
                count or "regression",
                columns,
                f"{limit:g}",
                f"{seconds:.1f}",
                f"{allowed:g}",
                model.stop_reason_,
            )


if __name__ == "__main__":
    parts = {"classes": classes, "limits": limits}
    options = arguments(__doc__, parts)
    # Compiles and imports whatever the timed fits use.
    for count in (3, None):
        fit(*blobs(100, count), generations=2)
    for name in options.only:
        parts[name]()
