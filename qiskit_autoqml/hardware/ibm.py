"""IBM's service: jobs that carry our tag and a time limit, in a batch or in the caller's session."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from qiskit_autoqml.hardware.options import option
from qiskit_autoqml.hardware.services import Order, Service, Submit
from qiskit_autoqml.support.extras import import_extra


def _runtime(module: str = "") -> Any:
    return import_extra(f"qiskit_ibm_runtime{module}", "ibm")


class IBMService(Service):
    """An ``IBMBackend``, with a sampler that is made here or with one of IBM's that the user made."""

    is_ibm = True

    def __post_init__(self) -> None:
        if self.sampler is None:
            # A misspelt option should fail now, not after the user has accepted an estimate that ignores it.
            _runtime(".options_models.sampler").SamplerOptions(**self.sampler_options)

    @contextmanager
    def submitting(self, jobs: int) -> Iterator[Submit]:
        # If the service is out of reach, this fails while it is still certain that nothing was sent.
        self.backend.status()
        session = _runtime(".utils.default_session").get_cm_session()
        if self.sampler is not None or (session is None and jobs == 1):
            yield self._submit
        elif session is not None and session.backend() == self.backend.name:
            yield partial(self._submit, mode=session)
        else:
            # Entering the batch as a context would displace a session that is open on another device.
            batch = _runtime().Batch(self.backend)
            try:
                yield partial(self._submit, mode=batch)
            finally:
                # An idle batch closes by itself, so this failure must not hide the jobs.
                with suppress(Exception):
                    batch.close()

    def _submit(self, order: Order, mode: Any = None) -> Any:
        if self.sampler is None:
            sampler = _runtime(".executor_sampler").Sampler(mode or self.backend, self.sampler_options)
        else:
            sampler = copy.copy(self.sampler)
        # The user's own options must not gain our tag and limit.
        vars(sampler)["_options" if "_options" in vars(sampler) else "options"] = copy.deepcopy(
            sampler.options
        )
        options = sampler.options
        options.environment.job_tags = [*option(options, "environment.job_tags", []), order.tag]
        options.max_execution_time = order.time_limit
        return sampler.run(order.pubs, shots=self.shots)

    def find(self, tag: str, job_id: str | None) -> Any:
        if job_id is not None:
            return super().find(tag, job_id)
        # The run ended between sending the job and hearing its id.
        found = self.backend.service.jobs(job_tags=[tag], limit=1)
        return found[0] if found else None
