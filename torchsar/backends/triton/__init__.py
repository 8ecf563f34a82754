"""The kernels of `plain` in Triton, for a GPU where the CUDA ones were not built.

Triton has no complex type, so a signal arrives as its real view with that view's strides.
Gradients for the scene and polar format's two stages have no Triton kernel, and use the plain ones.
"""

from torchsar.backends.plain import backproject_gradient, resample, sample
from torchsar.backends.triton.backprojection import backproject
from torchsar.backends.triton.decimation import decimate
from torchsar.backends.triton.rows import cut, pad, rotate

__all__ = [
    "backproject",
    "backproject_gradient",
    "cut",
    "decimate",
    "pad",
    "resample",
    "rotate",
    "sample",
]
