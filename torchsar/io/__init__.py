"""Readers. Each converts its format's signs and frames to those of `torchsar.geometry`."""

from torchsar.io.collection import Collection
from torchsar.io.gotcha import read_gotcha

__all__ = ["Collection", "read_gotcha"]
