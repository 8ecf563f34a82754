"""Fast, accurate and differentiable synthetic aperture radar image formation for PyTorch."""

from torchsar import io, simulate
from torchsar.beam import Beam
from torchsar.checks import SamplingWarning
from torchsar.display import show
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.memory import TooLargeError
from torchsar.motion import bulk_motion_compensation
from torchsar.nn import ExactBackprojection, FactorizedBackprojection, PolarFormat
from torchsar.progress import progress_bar

__all__ = [
    "Beam",
    "ExactBackprojection",
    "FactorizedBackprojection",
    "Geometry",
    "Grid",
    "PolarFormat",
    "SamplingWarning",
    "TooLargeError",
    "bulk_motion_compensation",
    "io",
    "progress_bar",
    "show",
    "simulate",
]
