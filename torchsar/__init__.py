"""Fast, accurate and differentiable synthetic aperture radar image formation for PyTorch."""

from torchsar import autofocus, display, distributed, io, quality, raw, simulate, stripmap
from torchsar.beam import Beam
from torchsar.checks import SamplingWarning
from torchsar.display import show
from torchsar.geometry import Geometry
from torchsar.grid import Grid
from torchsar.imaging import form_image
from torchsar.memory import TooLargeError
from torchsar.motion import bulk_motion_compensation
from torchsar.nn import ExactBackprojection, FactorizedBackprojection, PolarFormat
from torchsar.progress import progress_bar
from torchsar.stripmap import ChirpScaling, RangeMigration

__all__ = [
    "Beam",
    "ChirpScaling",
    "ExactBackprojection",
    "FactorizedBackprojection",
    "Geometry",
    "Grid",
    "PolarFormat",
    "RangeMigration",
    "SamplingWarning",
    "TooLargeError",
    "autofocus",
    "bulk_motion_compensation",
    "display",
    "distributed",
    "form_image",
    "io",
    "progress_bar",
    "quality",
    "raw",
    "show",
    "simulate",
    "stripmap",
]
