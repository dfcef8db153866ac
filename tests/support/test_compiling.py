import gc
from contextlib import suppress

import pytest
from numba import TypingError, extending

from qiskit_autoqml.support.compiling import inner


@pytest.mark.parametrize("was_on", [True, False])
@pytest.mark.parametrize("fails", [False, True])
def test_the_garbage_collector_rests_only_while_compiling(was_on, fails):
    seen = []

    @extending.intrinsic
    def probe(typing, value):
        seen.append(gc.isenabled())
        return None if fails else (value(value), lambda context, builder, signature, values: values[0])

    def function(value):
        return probe(value)

    function.__module__ = "qiskit_autoqml.support.compiling"
    (gc.enable if was_on else gc.disable)()
    try:
        with suppress(TypingError):
            inner(function).compile("int64(int64)")
        assert set(seen) == {False}
        assert gc.isenabled() == was_on
    finally:
        gc.enable()
