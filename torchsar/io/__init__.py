"""Readers and writers. Each converts between its format's signs and frames and those of the sum."""

from torchsar.io.acquisition import Acquisition, Labels
from torchsar.io.collection import Collection
from torchsar.io.cphd import CphdFile, open_cphd, read_cphd, write_cphd
from torchsar.io.files import FileWarning
from torchsar.io.frame import Frame
from torchsar.io.geotiff import write_geotiff
from torchsar.io.gotcha import read_gotcha
from torchsar.io.image import Image
from torchsar.io.sicd_reader import read_sicd
from torchsar.io.sicd_writer import write_sicd

__all__ = [
    "Acquisition",
    "Collection",
    "CphdFile",
    "FileWarning",
    "Frame",
    "Image",
    "Labels",
    "open_cphd",
    "read_cphd",
    "read_gotcha",
    "read_sicd",
    "write_cphd",
    "write_geotiff",
    "write_sicd",
]
