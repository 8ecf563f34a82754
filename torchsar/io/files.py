"""What all readers and writers share: errors that name the file, safe XML, and safe output."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from torchsar.scene import Array

Source = str | os.PathLike[str]
Element = Any  # of lxml, which is imported on first use

_WRAPPERS = {
    b"\x1f\x8b": "gzip",
    b"PK\x03\x04": "zip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


class FileWarning(UserWarning):
    """A file departs from its standard, and was read all the same."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the message of any `ValueError`."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, MemoryError) or str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path}: {error}") from error


def expanded(source: Source) -> Path:
    """The path with `~` expanded. Unlike `Path.expanduser`, this allows a name like `~scene`."""
    return Path(os.path.expanduser(source))


def existing(source: Source) -> Path:
    path = expanded(source)
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    return path


def first_bytes(path: Path, count: int = 16) -> bytes:
    with path.open("rb") as stream:
        head = stream.read(count)
    for magic, name in _WRAPPERS.items():
        if head.startswith(magic):
            raise ValueError(f"{path} is compressed with {name}: unpack it first")
    return head


def parse_xml(data: bytes) -> Element:
    """The root element, with entities dropped rather than resolved."""
    from lxml import etree

    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data.strip(b"\0 \t\r\n\f"), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"its XML is broken: {error.msg}") from error
    etree.strip_elements(root, etree.Entity, with_tail=False)
    return root


def find_all(parent: Element, path: str) -> list[Element]:
    """The elements at a full path, in any namespace or none."""
    return parent.findall("/".join(f"{{*}}{step}" for step in path.split("/")))


def text(parent: Element, path: str, default: str | None = None) -> str:
    """An element's text, on one printable line. With no default, the element must be there."""
    found = find_all(parent, path)
    if not found and default is None:
        raise ValueError(f"its XML has no {path}")
    line = " ".join((found[0].text or "").split()) if found else ""
    return "".join(filter(str.isprintable, line)) or default or ""


def number(parent: Element, path: str, kind: type = float) -> Any:
    value = text(parent, path)
    try:
        if abs(result := kind(value)) < 1e300:
            return result
    except ValueError:
        pass
    raise ValueError(f"its XML gives {path} as {value[:40]!r}, which is not a usable number")


def vector(parent: Element, path: str, names: Iterable[str] = "XYZ") -> Array:
    return np.array([number(parent, f"{path}/{name}") for name in names])


def check_output(target: Source, inputs: Iterable[Path] = ()) -> Path:
    """The output's path, if writing there can succeed and loses nothing that is meant to stay."""
    path = expanded(target)
    final = Path(os.path.realpath(path))  # still a link, if links go round in a loop
    folder = final.parent
    if (os.path.lexists(final) and not final.is_file()) or not folder.is_dir():
        raise ValueError(f"{path}: the output must be a file in a folder that exists")
    if path.exists() and any(given.exists() and given.samefile(path) for given in inputs):
        raise ValueError(f"{path} is an input: choose another output")
    for place in (folder, path):
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"{path} could not be written: {place} is read-only")
    return path


@contextmanager
def replacing(target: Source, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """A file to write beside the target. It is renamed on success, so a failure loses nothing."""
    path = check_output(target, inputs).resolve()
    temporary = path.with_name(f".torchsar-{secrets.token_hex(6)}.part")
    try:
        temporary.touch(exist_ok=False)
        yield temporary
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except UnicodeEncodeError as error:  # GDAL takes only UTF-8
        raise ValueError(f"{path} could not be written: {error}") from error
    except OSError as error:
        cause = error.strerror or error.__cause__ or error  # rasterio chains GDAL's own message
        raise OSError(f"{path} could not be written: {cause}") from error
    finally:
        temporary.unlink(missing_ok=True)
