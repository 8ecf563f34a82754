"""Fast, accurate and differentiable synthetic aperture radar image formation for PyTorch."""

from torchsar import io, simulate
from torchsar.checks import SamplingWarning
from torchsar.display import show
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.memory import TooLargeError
from torchsar.motion import bulk_motion_compensation
from torchsar.nn import ExactBackprojection, FactorizedBackprojection
from torchsar.progress import progress_bar

__all__ = [
    "ExactBackprojection",
    "FactorizedBackprojection",
    "Geometry",
    "Grid",
    "SamplingWarning",
    "TooLargeError",
    "bulk_motion_compensation",
    "io",
    "progress_bar",
    "show",
    "simulate",
]
