from types import SimpleNamespace

import pytest

from qiskit_autoqml.support import memory
from qiskit_autoqml.support.memory import GIB, available_memory, require_memory


def v1(group, limit, used, cached=0):
    return {
        f"memory/{group}/memory.limit_in_bytes": limit * GIB,
        f"memory/{group}/memory.usage_in_bytes": used * GIB,
        f"memory/{group}/memory.stat": f"inactive_file 0\ntotal_inactive_file {cached * GIB}",
    }


def v2(group, limit, used, cached=0):
    return {
        f"./{group}/memory.max": limit * GIB if limit else "max",
        f"./{group}/memory.current": used * GIB,
        f"./{group}/memory.stat": f"anon 5\nactive_file {cached * GIB}\ninactive_file 0",
    }


@pytest.mark.parametrize(
    ("own", "files", "gib"),
    [
        ("0::/", v2("", 4, 1), 3),
        ("0::/", v2("", 4, 4, cached=2), 2),
        ("0::/", v2("", None, 1), 64),
        ("0::/slurm/job/step", v2("slurm/job/step", None, 1) | v2("slurm/job", 8, 3) | v2("slurm", 50, 9), 5),
        ("5:cpu:/x\n4:memory:/docker/abc\n0::/", v1("", 4, 3, cached=1), 2),
        ("4:hugetlb,memory:/slurm/job/step", v1("slurm/job/step", 2**33, 1) | v1("slurm/job", 8, 1), 7),
        ("4:memory:/", v1("", 2**33, 1), 64),
        (None, {}, 64),
    ],
)
def test_the_limit_of_a_container_or_job_counts(tmp_path, monkeypatch, own, files, gib):
    for name, content in (files | ({"own": own} if own else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    assert available_memory() == gib * GIB
    require_memory(gib * GIB, "The job", "")
    with pytest.raises(MemoryError, match=f"{gib} GiB is available. Use less."):
        require_memory(gib * GIB + 1, "The job", "Use less.")
