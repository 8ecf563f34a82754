"""CPHD 0.3, whose header sarpy parses, under the names of version 1."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from torchsar.io import files
from torchsar.io.cphd.layout import Channel, Layout, block, read_xml

_FORMATS = {"RE32F_IM32F": ("CF8", 8), "RE16I_IM16I": ("CI4", 4), "RE08I_IM08I": ("CI2", 2)}
_NAMES = {"Fx0": "SC0", "Fx_SS": "SCSS", "Fx1": "FX1", "Fx2": "FX2", "TropoSRP": "TDTropoSRP"}


def read_layout(path: Path, version: str, header: dict[str, str]) -> Layout:
    from lxml import etree

    try:
        from sarpy.io.phase_history.cphd0_3_elements.CPHD import CPHDType
    except ImportError as error:
        raise ValueError("it is CPHD 0.3, which needs sarpy: pip install sarpy") from error

    xml, parameters, signal = (
        block(path, header, name, f"{name}_BYTE_OFFSET", f"{name}_DATA_SIZE")
        for name in ("XML", "VB", "CPHD")
    )
    root = read_xml(path, xml, parameters, signal)
    if files.text(root, "Global/RefFreqIndex", "0") != "0":
        raise ValueError("its frequencies are offsets from one that it withholds (RefFreqIndex)")
    if files.text(root, "Global/DomainType") != "FX":
        raise ValueError("it is CPHD 0.3 in the TOA domain, which gives no band for each vector")
    try:
        meta = CPHDType.from_xml_string(etree.tostring(root))
        packed = meta.VectorParameters.get_vector_dtype()
        fields = {_NAMES.get(name, name): field for name, field in packed.fields.items()}
        formats, offsets = zip(*fields.values(), strict=True)
        record = np.dtype(
            {
                "names": list(fields),
                "formats": formats,
                "offsets": offsets,
                "itemsize": meta.Data.NumBytesVBP,
            }
        )
        kind, sample_bytes = _FORMATS[meta.Data.SampleType]
        sizes = [(int(size.NumVectors), int(size.NumSamples)) for size in meta.Data.ArraySize]
    except Exception as error:  # sarpy raises whatever the first missing field causes
        raise ValueError(f"its XML is not that of CPHD 0.3: {error}") from error

    # Channels have no offsets: they follow one another. sarpy misplaces all but the first.
    channels, signal_offset, parameter_offset = [], 0, 0
    for index, (vectors, samples) in enumerate(sizes, 1):
        channels.append(Channel(str(index), "", vectors, samples, signal_offset, parameter_offset))
        signal_offset += vectors * samples * sample_bytes
        parameter_offset += vectors * record.itemsize
    sign = files.number(root, "Global/PhaseSGN", int)
    return Layout(
        path, version, root, signal, parameters, kind, "FX", sign, record, tuple(channels), "1"
    )
