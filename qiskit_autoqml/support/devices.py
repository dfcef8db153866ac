"""The ``device`` argument: the compiled CPU engine, or a torch device."""

from typing import Any

from qiskit_autoqml.support.extras import import_extra


def uses_torch(device: Any) -> bool:
    """Only the string ``"cpu"`` means the compiled engine; ``torch.device("cpu")`` means torch."""
    return not (isinstance(device, str) and device == "cpu")


def torch_device(device: Any) -> Any:
    """The ``torch.device`` for ``device``, or an error that says why it is not there."""
    torch = import_extra("torch", "torch")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {device!r}.") from error
    if resolved.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {device!r}.")
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r} was asked for, but torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA GPUs. Install a CUDA build of torch on a machine "
            "with a GPU, or use device='cpu'."
        )
    return resolved
