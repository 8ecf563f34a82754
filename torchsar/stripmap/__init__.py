"""Fourier-domain formers for straight, evenly sampled tracks, and Doppler centroid estimation."""

from torchsar.stripmap.chirp_scaling import ChirpScaling
from torchsar.stripmap.doppler import estimate_doppler_centroid, estimate_squint
from torchsar.stripmap.range_migration import RangeMigration

__all__ = ["ChirpScaling", "RangeMigration", "estimate_doppler_centroid", "estimate_squint"]
