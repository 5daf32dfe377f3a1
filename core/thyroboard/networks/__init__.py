"""The only torch code: architectures, one training loop and ONNX export."""

from importlib.util import find_spec

from thyroboard.errors import InputError


def require_torch() -> None:
    if not all(map(find_spec, ("torch", "timm", "onnxscript"))):
        raise InputError(
            "Training a network needs PyTorch, a large download. In Thyroboard's folder, start it "
            'with “make run TRAIN=1”, or run: pip install ".[train]"'
        )
