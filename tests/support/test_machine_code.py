import errno
import importlib
import sys

import numba
import pytest
from numba.core import caching

HEADER = "from qiskit_autoqml.support.compiling import compiled, inner\n"
FILES = {
    "__init__": "",
    "constants": "import numpy as np\nSCALE = 2\nTABLE = np.zeros(2000, int)\n",
    "plain": "def describe():\n    return 'one'\n",
    "offsets": "OFFSET = 0\n",
    "stub": "from numba.extending import overload\ndef bump(x): ...\n"
    "@overload(bump)\ndef _(x):\n    return lambda x: x + 0\n",
    "callee": HEADER + "from toy import offsets\nfrom toy.constants import SCALE, TABLE\n"
    "from toy.stub import bump\n"
    "@inner\ndef scaled(x):\n    return bump(SCALE * x) + offsets.OFFSET + TABLE[1000]\n",
    "caller": HEADER + "from toy.callee import scaled\nfrom toy.plain import describe\n"
    "@compiled\ndef run(x):\n    return scaled(x)\n",
}


class Toy:
    """A package that is imported afresh for each call, as by a new process."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, text in FILES.items():
            (folder / f"{name}.py").write_text(text)

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    def forget(self):
        for name in [name for name in sys.modules if name.split(".")[0] == "toy"]:
            del sys.modules[name]

    def load(self, name="run"):
        self.forget()
        importlib.invalidate_caches()
        return getattr(importlib.import_module("toy.caller"), name)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    package = Toy(tmp_path / "toy")
    yield package
    package.forget()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("callee", "SCALE * x", "SCALE * x + 10"),
        ("constants", "SCALE = 2", "SCALE = 3"),
        ("constants", "int)", "int)\nTABLE[1000] = 10"),
        ("offsets", "0", "10"),
        ("stub", "x + 0", "x + 10"),
    ],
)
def test_an_upgrade_of_any_ingredient_replaces_the_old_code(toy, name, old, new):
    assert toy.load()(10) == 20
    toy.edit(name, old, new)
    assert toy.load()(10) == 30
    assert len(list(toy.folder.rglob("*.nb[ic]"))) == 2


def test_other_edits_keep_the_cache(toy):
    toy.load()(10)
    toy.edit("plain", "one", "two")
    toy.edit("constants", "SCALE = 2", "UNUSED = 1\nSCALE = 2")
    run = toy.load()
    assert run(10) == 20
    assert run.stats.cache_hits.total() == 1


def test_an_upgrade_under_a_running_process_does_not_poison_the_cache(toy):
    old = toy.load()
    toy.edit("callee", "SCALE * x", "SCALE * x + 10")
    assert (old(10), toy.load()(10)) == (20, 30)


def test_code_of_removed_functions_is_deleted(toy):
    toy.load()(10)
    (toy.folder / "__pycache__/gone.run-12.py311.1.nbc").touch()
    toy.edit("caller", "def run", "def renamed")
    toy.load("renamed")(10)
    assert {file.name.split("-")[0] for file in toy.folder.rglob("*.nb[ic]")} == {"caller.renamed"}


@pytest.mark.parametrize(
    ("owner", "method"),
    [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "_save_data")],
)
def test_code_runs_when_the_cache_cannot_be_written(toy, monkeypatch, owner, method):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(owner, method, refuse)
    assert toy.load()(10) == 20
    assert not list(toy.folder.rglob("*.nbc"))
