"""Measures of an image: its point response, its difference from another, and their averages."""

from torchsar.quality.cuts import Cut
from torchsar.quality.errors import error_by_ring, error_db
from torchsar.quality.local import amplitude_ratio, coherence, phase_difference
from torchsar.quality.looks import interferogram, multilook, multilook_grid
from torchsar.quality.response import PointResponse, point_response

__all__ = [
    "Cut",
    "PointResponse",
    "amplitude_ratio",
    "coherence",
    "error_by_ring",
    "error_db",
    "interferogram",
    "multilook",
    "multilook_grid",
    "phase_difference",
    "point_response",
]
