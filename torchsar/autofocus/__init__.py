"""Sharpening a blurred image from its own samples.

A phase error is returned as it lies in the samples: `remove_phase` takes it out.
"""

from torchsar.autofocus.gradient import phase_gradient
from torchsar.autofocus.job import remove_phase

__all__ = ["phase_gradient", "remove_phase"]
