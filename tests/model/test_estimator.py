import ast
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris

import qiskit_autoqml as aq

X, y = load_iris(return_X_y=True)
QUICK = {"generations": 2, "random_state": 0}
PACKAGE = Path(aq.__file__).parent


@pytest.mark.parametrize("model", [aq.AutoQSVC.paper(**QUICK), aq.AutoQSVR(**QUICK), aq.EQC(**QUICK)])
def test_a_fit_that_fails_in_its_search_leaves_the_model_whole(model):
    def fail(row):
        raise ZeroDivisionError

    before, predicted = dict(vars(model.set_params(callback=None).fit(X, y))), model.predict(X)
    with pytest.raises(ZeroDivisionError):
        model.set_params(callback=fail).fit(X[:100, :2], 7 * y[:100])
    assert all(value is before[name] for name, value in vars(model).items() if name != "callback")
    assert np.array_equal(model.predict(X), predicted)
    assert len(model.history_) == 2


def test_no_fitted_attribute_survives_a_refit(tmp_path):
    digits = load_digits(n_class=2)
    aq.save_model(aq.AutoQSVC.paper(**QUICK).fit(digits.images[:40], digits.target[:40]), tmp_path / "model")
    model = aq.load_model(tmp_path / "model").set_params(protocol="default", num_qubits=2)
    assert {"validation_rows_", "image_size_", "metadata_"} <= set(vars(model))
    assert set(vars(model.fit(X, y))) == set(vars(clone(model).fit(X, y)))


def test_plots_files_and_diagnostics_use_only_the_fitted_model_interface():
    paths = [*PACKAGE.glob("reporting/**/*.py"), *PACKAGE.glob("storage/**/*.py")]
    estimators = {"EvolvedEstimator", "KernelEstimator", "AutoQSVC", "AutoQSVR", "EQC", "QSVC", "QSVR"}
    public_by_convention = {"_replace", "_asdict"}
    offences = []
    for path in [*paths, PACKAGE / "evaluation" / "diagnostics.py"]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Attribute(value=ast.Name(id="self")):
                    continue
                case (
                    ast.Attribute(attr=name)
                    | ast.Call(
                        func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(value=name), *_]
                    )
                ):
                    offends = name[0] == "_" and name[1] != "_" and name not in public_by_convention
                case ast.Call(func=ast.Name(id="isinstance"), args=[_, kinds]):
                    offends = any(getattr(part, "id", None) in estimators for part in ast.walk(kinds))
                case _:
                    continue
            if offends:
                offences.append(f"{path.name}:{node.lineno}: {ast.unparse(node)}")
    assert len(paths) > 15
    assert offences == []
