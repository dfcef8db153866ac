"""IBM's REST service, in process, under the real client.

``QiskitRuntimeService``, ``IBMBackend``, ``Batch``, ``Session``, ``Sampler`` and their encoders all run. Only
the HTTP session and the account are replaced, and sockets are disabled. Results are noiseless.
"""

import json
import re
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import qiskit_ibm_runtime
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor import version_2_0 as schema
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS
from scipy.cluster.hierarchy import DisjointSet

DEVICES = {"Eagle": "sherbrooke", "Heron": "fez", "Nighthawk": "miami"}
TOKEN = "a-secret-token"
_SNAPSHOTS = Path(qiskit_ibm_runtime.__file__).parent / "fake_provider" / "backends"
_INSTANCE = {"name": "open", "crn": "crn:v1:mock:public:quantum-computing:us-east:a/0:open::", "plan": "open"}


class IBMMock:
    """``hook(when, method, url)`` runs "before" and "after" each request, and may raise.

    A new job takes the next of ``fates``, or else completes. It runs ``slowdown`` times as long as IBM's
    formula says, and is stopped at its ``max_execution_time``.
    """

    def __init__(self):
        self.jobs, self.fates, self.slowdown = {}, [], 1.0
        self.hook = self.edit_properties = lambda *arguments: None
        self._backends, self._random = {}, np.random.default_rng(0)

    def backend(self, name="fez"):
        self._backends[f"ibm_{name}"] = None
        self._backends[f"ibm_{name}"] = QiskitRuntimeService().backend(f"ibm_{name}")
        return self._backends[f"ibm_{name}"]

    @property
    def bill(self):
        return sum(self._usage(job) for job in self.jobs.values())

    @property
    def executions(self):
        return sum(job["executions"] for job in self.jobs.values())

    def fail(self, when, method, url, error, *, skip=0, times=1):
        """Raise ``error`` at ``times`` matching requests, after letting ``skip`` of them pass."""
        seen = []

        def hook(*request):
            if request[:2] == (when, method) and re.fullmatch(url, request[2]):
                seen.append(request)
                if skip < len(seen) <= skip + times:
                    raise error

        self.hook = hook

    @contextmanager
    def installed(self):
        def no_network(*arguments, **keywords):
            raise AssertionError("Sockets are disabled.")

        def account(service, instance=None, **keywords):
            unset = ["url", "proxies", "verify", "private_endpoint", "region", "plans_preference", "tags"]
            return SimpleNamespace(
                **dict.fromkeys(unset),
                channel="ibm_quantum_platform",
                instance=instance,
                token=TOKEN,
                list_instances=lambda: [{**_INSTANCE, "tags": [], "pricing_type": "free"}],
            )

        def parameters(instance=None, **keywords):
            return SimpleNamespace(
                instance=instance,
                get_runtime_api_base_url=lambda: None,
                get_auth_handler=lambda: TOKEN,
                connection_parameters=dict,
            )

        def session(*arguments, **keywords):
            methods = ("get", "post", "patch", "delete")
            return SimpleNamespace(**{name: self._requester(name.upper()) for name in methods})

        with ExitStack() as stack:
            for replacement in (
                patch.object(socket.socket, "connect", no_network),
                patch.object(socket, "getaddrinfo", no_network),
                patch.object(QiskitRuntimeService, "_discover_account", account),
                patch("qiskit_ibm_runtime.qiskit_runtime_service.ClientParameters", parameters),
                patch("qiskit_ibm_runtime.api.client.RetrySession", session),
            ):
                stack.enter_context(replacement)
            yield self

    def _requester(self, method):
        def request(url, **keywords):
            self.hook("before", method, url)
            body = self._route(method, url, keywords)
            self.hook("after", method, url)
            text = body if isinstance(body, str) else json.dumps(body)
            return SimpleNamespace(
                text=text, status_code=200, json=lambda **options: json.loads(text, **options)
            )

        return request

    def _route(self, method, url, keywords):
        if url == "/backends":
            return {"devices": [{"name": name, "status": {"name": "online"}} for name in self._backends]}
        if match := re.fullmatch(r"/backends/ibm_(\w+)/(\w+)", url):
            return self._device(*match.groups())
        if url == "/sessions":
            return {"id": f"{keywords['json']['mode']}-{len(self.jobs)}"}
        if not url.startswith("/jobs"):
            return {}
        if (method, url) == ("POST", "/jobs"):
            return self._accept(json.loads(keywords["data"]))
        if url == "/jobs":
            tags = set(keywords["params"].get("tags", []))
            found = [self._public(job) for job in self.jobs.values() if tags <= set(job.get("tags", []))]
            return {"jobs": found, "count": len(found)}
        job_id, _, action = url.removeprefix("/jobs/").partition("/")
        if job_id not in self.jobs:
            raise RequestsApiError("Job not found", 404)
        job = self.jobs[job_id]
        if action == "cancel" and job["state"]["status"] == "Queued":
            job["state"] = {"status": "Cancelled"}
        if action == "metrics":
            return {"usage": {"status": "completed", "qpu_charge_time_seconds": self._usage(job)}}
        if action == "results":
            return self._results(job["decoded"]) if job["state"]["status"] == "Completed" else ""
        return self._public(job)

    def _device(self, name, what):
        if what == "status":
            return {"state": True, "status": "active", "length_queue": 0}
        snapshot = next((_SNAPSHOTS / name).glob("conf*.json" if what == "configuration" else "props*.json"))
        body = json.loads(snapshot.read_text()) | {"backend_name": f"ibm_{name}"}
        if what == "properties":
            self.edit_properties(body)
        return body

    def _accept(self, job):
        model = schema.ParamsModel.model_validate_json(json.dumps(job["params"]))
        program, backend = (
            QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"].decoder(model)[0],
            self._backends[job["backend"]],
        )
        # IBM's formula: 2 s + (repetition delay + reset + circuit length) x executions.
        wait = model.options.rep_delay or backend.default_rep_delay
        wait += backend.target["reset"][0,].duration if "reset" in backend.target else 0
        executions = [program.shots * int(np.prod(item.shape)) for item in program.items]
        lengths = [item.circuit.estimate_duration(backend.target) for item in program.items]
        seconds = self.slowdown * (2 + np.dot(executions, np.add(lengths, wait)))
        state = {"status": self.fates.pop(0) if self.fates else "Completed"}
        if seconds > job.get("cost", np.inf):
            seconds, state = (
                job["cost"],
                {"status": "Cancelled", "reason": "Ran too long", "reason_code": 1305},
            )
        job |= {"id": f"job{len(self.jobs) + 1}", "program": {"id": job["program_id"]}, "state": state}
        self.jobs[job["id"]] = job | {"decoded": program, "seconds": seconds, "executions": sum(executions)}
        return {"id": job["id"], "backend": job["backend"]}

    def _usage(self, job):
        """A job that fails is billed in full, and one that is cancelled in the queue not at all."""
        return 0.0 if job["state"] == {"status": "Cancelled"} else job["seconds"]

    def _public(self, job):
        return {name: value for name, value in job.items() if name not in ("params", "decoded")}

    def _results(self, program):
        items = []
        for item in program.items:
            if hasattr(item, "samplex"):
                arrays = self._twirled(item, program.shots)
            else:
                arrays = sample(item.circuit, item.circuit_arguments, program.shots, self._random)
            results = {name: CompressedTensorModel.from_numpy(array) for name, array in arrays.items()}
            items.append(
                schema.QuantumProgramResultItemModel(results=results, metadata=schema.ItemMetadataModel())
            )
        return schema.QuantumProgramResultModel(
            data=items,
            metadata=schema.MetadataModel(chunk_timing=[]),
            passthrough_data=program.passthrough_data,
            semantic_role="sampler_v2",
        ).model_dump_json()

    def _twirled(self, item, shots):
        item.samplex.finalize()
        draws = [
            item.samplex.sample({"parameter_values": row}, num_randomizations=item.shape[0])
            for row in item.samplex_arguments["parameter_values"]
        ]
        stacked = {name: np.stack([draw[name] for draw in draws], axis=1) for name in draws[0]}
        values = stacked["parameter_values"].reshape(np.prod(item.shape), -1).astype(float)
        found = sample(item.circuit, values, shots, self._random)
        flips = {name: array for name, array in stacked.items() if name.startswith("measurement_flips")}
        return {name: array.reshape(*item.shape, *array.shape[1:]) for name, array in found.items()} | flips


def sample(circuit, values, shots, random):
    """Each register's bits, of shape (rows, shots, bits), by a simulator that shares nothing with ours."""
    column = {parameter: i for i, parameter in enumerate(circuit.parameters)}
    steps = [step for step in circuit.data if step.name not in ("barrier", "delay")]
    joined, groups = DisjointSet(circuit.qubits), {}
    for step in steps:
        joined.merge(step.qubits[0], step.qubits[-1])
    for step in steps:
        groups.setdefault(joined[step.qubits[0]], []).append(step)
    rows = len(values)
    found = {register.name: np.zeros((rows, shots, len(register)), bool) for register in circuit.cregs}
    for group in groups.values():
        qubits = list(dict.fromkeys(qubit for step in group for qubit in step.qubits))
        state = np.tile(np.eye(2 ** len(qubits), dtype=complex)[0], (rows, 1)).reshape(
            rows, *[2] * len(qubits)
        )
        for step in (step for step in group if step.name != "measure"):
            if step.is_parameterized():
                assert step.name == "rz"
                matrix = np.exp(0.5j * values[:, column[step.params[0]], None] * [-1, 1])[:, None] * np.eye(2)
            else:
                matrix = step.matrix
            axes = [1 + qubits.index(qubit) for qubit in step.qubits[::-1]]
            moved = np.moveaxis(state, axes, range(1, 1 + len(axes)))
            moved = (matrix @ moved.reshape(rows, 2 ** len(axes), -1)).reshape(moved.shape)
            state = np.moveaxis(moved, range(1, 1 + len(axes)), axes)
        cumulative = np.cumsum(abs(state.reshape(rows, -1)) ** 2, axis=1)
        outcomes = np.array([np.searchsorted(row, row[-1] * random.random(shots)) for row in cumulative])
        for step in (step for step in group if step.name == "measure"):
            register, bit = circuit.find_bit(step.clbits[0]).registers[0]
            found[register.name][..., bit] = outcomes >> len(qubits) - 1 - qubits.index(step.qubits[0]) & 1
    return found
