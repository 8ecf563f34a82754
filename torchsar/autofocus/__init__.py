"""Sharpening a blurred image from its own samples.

A phase error is returned as it lies in the samples: `remove_phase` takes it out. Everything is
batched over leading dimensions and runs on the samples' device.
"""

from torchsar.autofocus.descent import fit_phase, fit_track
from torchsar.autofocus.gradient import phase_gradient
from torchsar.autofocus.job import remove_phase
from torchsar.autofocus.losses import entropy_loss, sharpness_loss
from torchsar.autofocus.moving import Refocused, refocus, search_speed, search_velocity

__all__ = [
    "Refocused",
    "entropy_loss",
    "fit_phase",
    "fit_track",
    "phase_gradient",
    "refocus",
    "remove_phase",
    "search_speed",
    "search_velocity",
    "sharpness_loss",
]
