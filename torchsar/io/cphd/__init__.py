"""Compensated Phase History Data, NGA.STND.0068: the format in which vendors deliver pulses."""

from torchsar.io.cphd.file import CphdFile, open_cphd, read_cphd
from torchsar.io.cphd.write import write_cphd

__all__ = ["CphdFile", "open_cphd", "read_cphd", "write_cphd"]
