"""Where a CPHD file keeps its arrays. Every declared size is checked before any is allocated."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from torchsar import memory
from torchsar.io import files
from torchsar.io.files import Element
from torchsar.scene import Array

_LONGEST_HEADER, _LONGEST_XML = 1 << 20, 1 << 28
_COMPONENTS = {"CF8": ">f4", "CI4": ">i2", "CI2": "i1"}
_POLARIZATIONS = {*"HVXYSE", "RHC", "LHC"}
_NUMBERS = ("TxTime", "RcvTime", "SC0", "SCSS", "FX1", "FX2")
_POINTS = ("TxPos", "RcvPos", "SRPPos")


@dataclass(frozen=True)
class Channel:
    identifier: str
    polarization: str  # as "H:V"
    vectors: int
    samples: int
    signal_offset: int  # bytes into the block
    parameter_offset: int

    def __str__(self) -> str:
        return f"{self.identifier!r}" + (f" ({self.polarization})" if self.polarization else "")


@dataclass(frozen=True)
class Block:
    name: str
    offset: int
    size: int

    def check(self, what: str, offset: int, size: int) -> None:
        if offset < 0 or size <= 0 or offset + size > self.size:
            raise ValueError(
                f"{what} claims {size:,} bytes at offset {offset:,}, which is impossible in a "
                f"{self.name} block of {self.size:,} bytes"
            )


@dataclass(frozen=True, eq=False)
class Layout:
    path: Path
    version: str
    xml: Element
    signal: Block
    parameters: Block
    format: str  # a key of _COMPONENTS
    domain: str  # "FX" or "TOA"
    sign: int  # as declared
    record: np.dtype  # one vector's parameters, under the names of version 1
    channels: tuple[Channel, ...]
    default: str  # the reference channel

    def __post_init__(self) -> None:
        if self.format not in _COMPONENTS:
            raise ValueError(f"its samples are {self.format!r}, not {', '.join(_COMPONENTS)}")
        if self.domain not in ("FX", "TOA"):
            raise ValueError(f"its domain is {self.domain!r}, not FX or TOA")
        if self.sign not in (-1, 1):
            raise ValueError(f"its phase sign is {self.sign}, not -1 or +1")
        if not self.channels:
            raise ValueError("it has no channels")
        for name in (*_NUMBERS, *_POINTS):
            if name not in (self.record.names or ()):
                raise ValueError(f"its vectors lack the parameter {name}")
        for channel in self.channels:
            if min(channel.vectors, channel.samples) < 1:
                raise ValueError(
                    f"channel {channel} claims {channel.vectors} vectors of {channel.samples} "
                    "samples, which is impossible"
                )
            size = channel.vectors * channel.samples * 2 * self.component.itemsize
            self.signal.check(f"channel {channel}", channel.signal_offset, size)
            size = channel.vectors * self.record.itemsize
            self.parameters.check(f"channel {channel}", channel.parameter_offset, size)

    @property
    def component(self) -> np.dtype:
        """The type of a sample's real part."""
        return np.dtype(_COMPONENTS[self.format])

    def channel(self, wanted: str | int | None) -> Channel:
        """A channel by identifier or by polarization. The default is the reference channel."""
        name = self.default if wanted is None else str(wanted)
        for channel in self.channels:
            if channel.identifier == name:
                return channel
        if wanted is None:
            return self.channels[0]
        bare = name.upper().replace(":", "")
        found = [c for c in self.channels if bare and c.polarization.replace(":", "") == bare]
        if len(found) != 1:
            problem = "several channels are" if found else "it has no channel"
            choices = ", ".join(map(str, found or self.channels))
            raise ValueError(f"{problem} {name!r}: choose from {choices}")
        return found[0]

    def read_parameters(self, channel: Channel) -> Array:
        offset = self.parameters.offset + channel.parameter_offset
        size = 3 * channel.vectors * self.record.itemsize  # with what is made from them
        memory.require(size, torch.device("cpu"), f"{self.path}: reading its vectors' parameters")
        return np.fromfile(self.path, self.record, channel.vectors, offset=offset)


def read_layout(path: Path) -> Layout:
    from sarkit import cphd

    head = files.first_bytes(path, _LONGEST_HEADER)
    if head.startswith(b"BegPreamble"):
        raise ValueError("it has the preamble of the CPHD that came before 0.3, which is not read")
    if not head.startswith(b"CPHD/"):
        raise ValueError("it is not a CPHD file: " + ("it is empty" if not head else _unlike(head)))
    # sarkit's parser stops at a value that is empty or holds its own separator.
    lines, terminator, _ = head.partition(b"\f\n")
    if not terminator:
        raise ValueError("it is truncated, or its header has no end")
    first_line, *pairs = lines.decode(errors="replace").split("\n")
    header = {key.strip(): value for key, _, value in (pair.partition(":=") for pair in pairs)}
    version = first_line.removeprefix("CPHD/").strip()
    if not re.fullmatch(r"(0\.3|1)(\.\d+)*", version):
        raise ValueError(f"it is CPHD {version[:20]!r}, and only versions 1 and 0.3 are read")
    if version.startswith("0.3"):
        from torchsar.io.cphd import legacy

        return legacy.read_layout(path, version, header)

    xml, parameters, signal = (
        block(path, header, name, f"{name}_BLOCK_BYTE_OFFSET", f"{name}_BLOCK_SIZE")
        for name in ("XML", "PVP", "SIGNAL")
    )
    root = read_xml(path, xml, parameters, signal)
    if files.find_all(root, "Data/SignalCompressionID"):
        method = files.text(root, "Data/SignalCompressionID")
        raise ValueError(f"its signal is compressed ({method}): only its producer can expand it")
    try:
        record = cphd.get_pvp_dtype(root.getroottree()).newbyteorder(">")
    except (AttributeError, KeyError, TypeError, ValueError, IndexError, OverflowError) as error:
        raise ValueError(f"its XML lays out the vectors' parameters impossibly: {error}") from error
    return Layout(
        path,
        version,
        root,
        signal,
        parameters,
        files.text(root, "Data/SignalArrayFormat"),
        files.text(root, "Global/DomainType"),
        files.number(root, "Global/SGN", int),
        record,
        tuple(_channel(root, entry) for entry in files.find_all(root, "Data/Channel")),
        files.text(root, "Channel/RefChId", ""),
    )


def block(path: Path, header: dict[str, str], name: str, offset_key: str, size_key: str) -> Block:
    """A block of the file, as its header declares it."""
    try:
        offset, size = int(header[offset_key]), int(header[size_key])
    except (KeyError, ValueError) as error:
        raise ValueError(f"its header gives no number for {offset_key} or {size_key}") from error
    if offset <= 0 or size <= 0:
        raise ValueError(f"its {name} block of {size:,} bytes at offset {offset:,} is impossible")
    if offset + size > (length := path.stat().st_size):
        raise ValueError(
            f"it is truncated, or its header is wrong: the {name} block ends at byte "
            f"{offset + size:,}, but the file has {length:,}"
        )
    return Block(name, offset, size)


def read_xml(path: Path, xml: Block, *others: Block) -> Element:
    blocks = sorted((xml, *others), key=lambda part: part.offset)
    for before, after in pairwise(blocks):
        if before.offset + before.size > after.offset:
            raise ValueError(f"its {before.name} and {after.name} blocks overlap: it is corrupt")
    if xml.size > _LONGEST_XML:
        raise ValueError(f"its XML block of {xml.size:,} bytes is impossibly long")
    with path.open("rb") as stream:
        stream.seek(xml.offset)
        return files.parse_xml(stream.read(xml.size))


def identified(root: Element, path: str, identifier: str) -> Element | None:
    """The element at `path` that has this identifier."""
    entries = files.find_all(root, path)
    return next((e for e in entries if files.text(e, "Identifier", "") == identifier), None)


def _channel(root: Element, entry: Element) -> Channel:
    identifier, ends = files.text(entry, "Identifier"), []
    if (about := identified(root, "Channel/Parameters", identifier)) is not None:
        ends = [files.text(about, f"Polarization/{end}Pol", "") for end in ("Tx", "Rcv")]
    polarization = ":".join(ends) if _POLARIZATIONS.issuperset(ends) else ""
    sizes = ("NumVectors", "NumSamples", "SignalArrayByteOffset", "PVPArrayByteOffset")
    return Channel(identifier, polarization, *(files.number(entry, name, int) for name in sizes))


def _unlike(head: bytes) -> str:
    if head.startswith((b"NITF", b"NSIF")):
        return "it is NITF, an image that is already formed"
    return f"it starts with {head[:8]!r}, not 'CPHD/'"
