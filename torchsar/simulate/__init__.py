"""Simulated collections: tracks, echoes, their faults, and a dataset made of them.

Everything is batched over leading dimensions and runs on its inputs' device. Whatever is random
takes a `torch.Generator`.
"""

from torchsar.simulate.dataset import Chip, ChipDataset
from torchsar.simulate.echoes import clutter, moving_targets, point_targets, speckle
from torchsar.simulate.faults import (
    add_noise,
    add_phase_errors,
    add_position_errors,
    drop_pulses,
    smooth_noise,
)
from torchsar.simulate.raw import Antenna, chirp_echoes, dechirped_echoes
from torchsar.simulate.tracks import circular_track, orbital_track, straight_track, sway

__all__ = [
    "Antenna",
    "Chip",
    "ChipDataset",
    "add_noise",
    "add_phase_errors",
    "add_position_errors",
    "chirp_echoes",
    "circular_track",
    "clutter",
    "dechirped_echoes",
    "drop_pulses",
    "moving_targets",
    "orbital_track",
    "point_targets",
    "smooth_noise",
    "speckle",
    "straight_track",
    "sway",
]
