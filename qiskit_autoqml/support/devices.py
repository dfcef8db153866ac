"""The ``device`` argument: the compiled CPU engine, or a torch device."""

from typing import Any

from qiskit_autoqml.support.extras import import_extra
from qiskit_autoqml.support.messages import Message, Setting


def uses_torch(device: Any) -> bool:
    """Only the string ``"cpu"`` means the compiled engine; ``torch.device("cpu")`` means torch."""
    return not (isinstance(device, str) and device == "cpu")


def torch_device(device: Any) -> Any:
    """The ``torch.device`` for ``device``, or an error that says why it is not there."""
    torch = import_extra("torch", "torch")
    unknown = ValueError(Message(Setting("device"), f" must be 'cpu', 'cuda' or 'cuda:N', got {device!r}."))
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise unknown from error
    if resolved.type not in ("cpu", "cuda"):
        raise unknown
    if resolved.type == "cuda" and (resolved.index or 0) >= (count := torch.cuda.device_count()):
        problem = f" was asked for, but torch {torch.__version__} sees {count} CUDA GPUs. "
        remedy = "Install a CUDA build of torch on a machine with a GPU, or use "
        raise ValueError(Message(Setting("device", device), problem, remedy, Setting("device", "cpu"), "."))
    return resolved
