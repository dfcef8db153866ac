"""Each public call from Python, warm, beside the fastest peer for that job or a stated baseline."""

import pickle
import tempfile
import warnings
from pathlib import Path

import hidden_maps
import numpy as np
import pandas as pd
import peers
from pymoo.algorithms.moo.sms import SMSEMOA
from qiskit.circuit.library import zz_feature_map
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR
from timing import arguments, best_time, duration, header, ratio, row, timed, traced_peak

import qiskit_autoqml as aq
from qiskit_autoqml.circuits.simplify import clusters
from qiskit_autoqml.evaluation.baselines import C_VALUES, WIDTHS
from qiskit_autoqml.features.extractor import FeatureExtractor
from qiskit_autoqml.features.resize import resize_images

QUIET = {"random_state": 0, "verbose": False}
rng = np.random.default_rng(11)


def table(rows):
    return make_classification(rows, 12, n_informative=8, random_state=11)


def scans(count, side):
    return resize_images(load_digits().images[:count], (side, side)) / 16


def compare(label, ours, peer_name="", peer=None):
    """``peer`` is a call, or its seconds."""
    seconds = best_time(ours)
    other = best_time(peer) if callable(peer) else peer
    cells = (peer_name, duration(other), ratio(other, seconds)) if peer else ("", "", "")
    row(label, duration(seconds), f"{traced_peak(ours):.0f} MiB", *cells)


def plain_autoencoder(images, epochs):
    import torch
    from torch import nn

    down = [
        [nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
        for a, b in ((1, 8), (8, 4), (4, 4))
    ]
    up = [
        [nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.Upsample(side)]
        for a, b, side in ((4, 4, 7), (4, 4, 14), (4, 8, 28))
    ]
    network = nn.Sequential(*(layer for block in down + up for layer in block), nn.Conv2d(8, 1, 3, padding=1))
    optimiser, pixels = torch.optim.Adam(network.parameters()), torch.from_numpy(images)[:, None]
    for _ in range(epochs):
        for batch in pixels[torch.randperm(len(pixels))].split(32):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(batch), batch).backward()
            optimiser.step()


def reducers():
    import torch
    from transformers import AutoModel

    for count, side in ((253, 250), (1700, 64)):
        images = scans(count, side) + rng.random((count, side, side), np.float32) / 10
        stock = make_pipeline(MinMaxScaler((-1, 1)), PCA(64, whiten=True, random_state=0))
        compare(
            f"PCA, {count} images of {side} x {side}",
            lambda images=images: FeatureExtractor.fit(images, None, paper=True),
            "scikit-learn PCA",
            lambda images=images, stock=stock: stock.fit_transform(images.reshape(len(images), -1)),
        )
    small = scans(253, 28)
    encoder = aq.ConvAutoencoder(epochs=20, random_state=0).fit(small)
    compare(
        "Autoencoder, 20 epochs", lambda: encoder.fit(small), "torch.nn", lambda: plain_autoencoder(small, 20)
    )
    encoder, network = (
        aq.PretrainedEncoder().fit(scans(2, 224)),
        AutoModel.from_pretrained("facebook/dinov2-small"),
    )

    @torch.no_grad()
    def plain():
        return network(torch.rand(16, 3, 224, 224))

    compare(
        "PretrainedEncoder, 16 new images",
        lambda: encoder.transform(rng.random((16, 224, 224))),
        "transformers",
        plain,
    )


def numpy_kernel(circuit, X, Y):
    """Batched NumPy, given the same split into clusters that the engine finds."""
    K, X, Y = np.ones((len(X), len(Y))), circuit.columns(X), circuit.columns(Y)
    circuit = circuit.elementary().over_columns()
    for part in map(circuit.on_qubits, clusters(circuit)):
        K *= np.abs(peers.numpy_states(part, X).conj() @ peers.numpy_states(part, Y).T) ** 2
    return K


def search_baseline(model, X, y, svm):
    """Seconds for NumPy and scikit-learn to cross-validate only the search's children, once each."""
    pool = model.features_.transform(X[:500], np.arange(model.features_.num_features))
    each = [
        timed(
            lambda f=f: cross_val_score(
                svm(kernel="precomputed", C=f.C), numpy_kernel(f.circuit, pool, pool), y[:500]
            )
        )[0]
        for f in model.front_.finalists
    ]
    return np.mean(each) * 32 * len(model.history_)


def fits():
    peer = "NumPy and scikit-learn, the same generations"
    for rows in (250, 2500):
        X, y = table(rows)
        model = aq.AutoQSVC(**QUIET).fit(X, y)
        compare(
            f"AutoQSVC.fit, {rows} rows",
            lambda m=model, X=X, y=y: m.fit(X, y),
            peer,
            search_baseline(model, X, y, SVC),
        )
    X, y = make_friedman1(250, noise=1, random_state=11)
    y = y / y.std()
    model = aq.AutoQSVR(**QUIET).fit(X, y)
    compare("AutoQSVR.fit, 250 rows", lambda: model.fit(X, y), peer, search_baseline(model, X, y, SVR))
    X, y = table(250)
    compare("EQC.fit, 250 rows", lambda: aq.EQC(**QUIET).fit(X, y))
    model = aq.AutoQSVC(**QUIET)
    grid = GridSearchCV(SVC(), {"C": C_VALUES, "gamma": np.array(WIDTHS) / X.shape[1]})
    rivals = [model, make_pipeline(StandardScaler(), grid), aq.paper_mlp(X.shape[1], 0.01)]
    compare(
        "evaluate, 250 rows",
        lambda: aq.evaluate(model, X, y),
        "cross_val_score on the same three models",
        lambda: [cross_val_score(rival, X, y) for rival in rivals],
    )


def searches():
    """The search's settings and kinds of input, which have no peer. Each is timed once, after a warm-up."""

    def once(label, call):
        seconds, _ = timed(call)
        row(label, duration(seconds), "", "", "", "")

    def fit(X, y, kind=aq.AutoQSVC, **settings):
        return lambda: kind(**QUIET, **settings).fit(X, y)

    X, y = table(250)
    few, own = X[:, :6], {"initial_circuits": [zz_feature_map(6)], "families": []}
    hidden = hidden_maps.task(hidden_maps.pauli_chain, 3, seed=11)
    colour = rng.random((300, 32, 32, 3), np.float32) + scans(300, 32)[..., None]
    fit(X, y, generations=2)(), fit(X, y, aq.EQC, generations=2)()
    once("A hidden 3-qubit map, 300 rows", fit(hidden["X_train"], hidden["y_train"]))
    once("The same with EQC", fit(hidden["X_train"], hidden["y_train"], aq.EQC))
    once("Random labels, 250 rows", fit(X, rng.permutation(y)))
    once("Only layouts, 250 rows", fit(X, y, families=["layouts"]))
    once("A 6-qubit ZZ map improved, 250 rows", fit(few, y, **own))
    once("The same, 2500 rows", fit(table(2500)[0][:, :6], table(2500)[1], **own))
    once("`gates=` rz, sx and cz, 250 rows", fit(X, y, gates=["rz", "sx", "cz"]))
    once('`cost="depth"`, 250 rows', fit(X, y, cost="depth"))
    once("`algorithm=SMSEMOA()`, 250 rows", fit(X, y, algorithm=SMSEMOA(pop_size=40)))
    once("80 rows of 20,000 columns", fit(*make_classification(80, 20_000, random_state=11)))
    once("300 colour images of 32 x 32, ten classes", fit(colour, load_digits().target[:300]))
    once(
        "ablate, 250 rows, one split and seed",
        lambda: aq.ablate(aq.AutoQSVC(**QUIET), X, y, test=0.25, seeds=1),
    )


def predictions():
    X, y = table(100_500)
    frame, known = pd.DataFrame(X, columns=list("abcdefghijkl")), slice(100_000, None)
    model, eqc = (kind(**QUIET).fit(X[known], y[known]) for kind in (aq.AutoQSVC, aq.EQC))
    framed = aq.AutoQSVC(**QUIET).fit(frame[known], y[known])
    svc = make_pipeline(StandardScaler(), SVC()).fit(X[known], y[known])
    framed_svc = make_pipeline(StandardScaler(), SVC()).fit(frame[known], y[known])
    calibrated = CalibratedClassifierCV(svc, ensemble=False).fit(X[known], y[known])
    for rows in (1, 100_000):
        new, label = X[:rows], "1 row" if rows == 1 else f"{rows:,} rows"
        compare(
            f"predict, {label}",
            lambda n=new: model.predict(n),
            "RBF SVC pipeline",
            lambda n=new: svc.predict(n),
        )
        compare(
            f"predict_proba, {label}",
            lambda n=new: model.predict_proba(n),
            "Calibrated RBF SVC",
            lambda n=new: calibrated.predict_proba(n),
        )
        compare(
            f"EQC.predict, {label}",
            lambda n=new: eqc.predict(n),
            "RBF SVC pipeline",
            lambda n=new: svc.predict(n),
        )
    one = frame[:1]
    compare(
        "predict, 1 DataFrame row",
        lambda: framed.predict(one),
        "RBF SVC pipeline",
        lambda: framed_svc.predict(one),
    )


def kernels():
    from scipy.spatial.distance import cdist

    circuit = aq.AutoQSVC.paper(generations=200, **QUIET).fit(*table(250)).model_.circuit

    def overlap(X):
        states = peers.numpy_states(circuit, X).view(float)
        return states @ states.T

    def projected(X):
        states = peers.numpy_states(circuit, X)
        halves = [states.reshape(len(X), -1, 2, 2**qubit) for qubit in range(circuit.num_qubits)]
        reduced = np.hstack(
            [np.einsum("nasb,natb->nst", h, h.conj()).reshape(len(X), 4) for h in halves]
        ).view(float)
        return np.exp(-cdist(reduced, reduced, "sqeuclidean"))

    plain = {
        "fidelity": lambda X: peers.fidelity(peers.numpy_states(circuit, X)),
        "overlap": overlap,
        "projected": projected,
    }
    for kind, peer in plain.items():
        kernel = aq.ExactKernel(feature_map=circuit.to_qiskit(), kind=kind)
        for rows in (253, 2500):
            X = rng.normal(size=(rows, kernel.num_features))
            assert np.abs(kernel.evaluate(X) - peer(X)).max() < 1e-10
            compare(
                f"{kind} kernel, {rows} rows",
                lambda k=kernel, X=X: k.evaluate(X),
                "Batched NumPy",
                lambda p=peer, X=X: p(X),
            )


def backend_preparation():
    from qiskit.transpiler import generate_preset_pass_manager
    from qiskit_ibm_runtime.fake_provider import FakeFez

    from qiskit_autoqml.hardware import placement, tiling

    device, circuit = FakeFez(), aq.decode_genome(rng.integers(0, 2, 462))
    X = rng.normal(size=(100, circuit.num_parameters))

    def stock():
        """What ComputeUncompute does before it submits: one transpilation, then one PUB for each pair."""
        from qiskit.circuit import ParameterVector
        from qiskit.primitives.containers.sampler_pub import SamplerPub

        pair = circuit.compose(circuit.assign_parameters(ParameterVector("y", X.shape[1])).inverse())
        pair.measure_all()
        isa = generate_preset_pass_manager(backend=device).run(pair)
        return [
            SamplerPub.coerce((isa, np.r_[X[i], X[j]][: isa.num_parameters]))
            for i in range(100)
            for j in range(i)
        ]

    def ours():
        """As for a circuit of a new shape, with no site or transpilation remembered."""
        for remembered in (placement.disjoint_sites, placement._connected_sites, tiling._transpiled):
            remembered.cache_clear()
        return aq.BackendKernel(feature_map=circuit, backend=device).estimate(X)

    # Neither side should pay for imports, or for the fake backend's loading of its target.
    stock(), ours()
    compare("Planning a 100-row kernel on 156 qubits", ours, "Transpiling, one PUB a pair", stock)


def files():
    import dill

    from qiskit_autoqml.evolution.checkpoint import load_checkpoint, save_checkpoint
    from qiskit_autoqml.support.files import write_atomically

    def dump(value, path):
        with write_atomically(path) as file:
            dill.dump(value, file)

    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
        for rows in (250, 2500):
            X, y = table(rows)
            model = aq.AutoQSVC(generations=5, **QUIET).fit(X, y)
            compare(
                f"save_model, {rows} rows",
                lambda m=model: aq.save_model(m, ours, overwrite=True),
                "dill, flushed to disk",
                lambda m=model: dump(m, theirs),
            )
            compare(
                f"load_model, {rows} rows",
                lambda: aq.load_model(ours),
                "dill",
                lambda: pickle.loads(theirs.read_bytes()),
            )
        progress = aq.AutoQSVC.paper(generations=500, **QUIET).fit(*table(250)).progress_
        compare(
            "Writing a checkpoint",
            lambda: save_checkpoint(ours, progress),
            "dill, flushed to disk",
            lambda: dump(progress, theirs),
        )
        compare(
            "Reading a checkpoint",
            lambda: load_checkpoint(ours, progress.identity),
            "dill",
            lambda: pickle.loads(theirs.read_bytes()),
        )
        for rows in (250, 100_000):
            X, y = table(rows)
            pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(
                path := Path(folder, "table.csv"), index=False
            )
            compare(
                f"load_table, {rows:,} rows",
                lambda p=path: aq.load_table(p),
                "pandas.read_csv",
                lambda p=path: pd.read_csv(p),
            )
        X, y = table(250)
        result = aq.evaluate(aq.AutoQSVC(generations=5, **QUIET), X, y, test=0.25)
        compare("write_report", lambda: aq.write_report(result, ours, X, y, overwrite=True))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        part.__name__: part
        for part in (reducers, fits, searches, predictions, kernels, backend_preparation, files)
    }
    header("Call", "Time", "Peak memory", "Peer or baseline", "Its time", "Our lead")
    for name in arguments(__doc__, parts).only:
        parts[name]()
