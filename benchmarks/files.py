"""Files: reading beside sarkit, CPHD to SICD beside FastSAR, and a large file in little memory.

    python benchmarks/files.py read                 # at most 1.5 times sarkit's time
    python benchmarks/files.py sicd --shrink 2      # at most a fifth of FastSAR's time
    python benchmarks/files.py large --gigabytes 8 --cap 4

Scratch files go in a temporary folder, under $TMPDIR.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import scenes
import torch
from sarkit import cphd
from timing import fastest, timed

import torchsar
from torchsar import io
from torchsar.imaging import form_image

PLACE = (9.0, -79.6, 30.0)
TARGETS = [(0.0, 0.0, 0.0), (40.0, -25.0, 0.0)]


def write(path: Path, scene: scenes.Scene, kind: str = "CF8") -> Path:
    """The scene's pulses, with two targets in noise. The samples are never all in memory."""
    geometry, count = scene.geometry(), scene.num_frequencies
    # Two samples a pulse give a sound header, which is then widened to the scene's band.
    edges = torchsar.Geometry(
        scene.positions, scene.start_frequency, scene.frequency_step * (count - 1), 2
    )
    stub = io.Collection(torch.ones(len(scene.positions), 2, dtype=torch.complex64), edges)
    io.write_cphd(path, stub.located(*PLACE, labels=io.Labels(polarization="V:V")))
    with path.open("rb") as stream, cphd.Reader(stream) as reader:
        tree, narrow = reader.metadata.xmltree, reader.read_pvps("1")

    root = cphd.ElementWrapper(tree.getroot())
    root["Data"]["Channel"][0]["NumSamples"], root["Data"]["SignalArrayFormat"] = count, kind
    if kind == "CI4":
        root["PVP"]["AmpSF"] = {"Offset": narrow.itemsize // 8, "Size": 1, "dtype": np.dtype("f8")}
        root["Data"]["NumBytesPVP"] += 8
    half = np.array(scene.shape) * scene.spacing / 2
    corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * half
    places = io.Frame.at(*PLACE).to_geodetic(np.pad(corners, ((0, 0), (0, 1))))
    root["SceneCoordinates"]["ImageArea"] = {"X1Y1": -half, "X2Y2": half}
    root["SceneCoordinates"]["ImageAreaCornerPoints"] = places.numpy()[:, :2]
    parameters = np.full(len(narrow), 1e-3, cphd.get_pvp_dtype(tree))
    for name in narrow.dtype.names:
        parameters[name] = narrow[name]
    parameters["SCSS"] /= count - 1
    parameters["TOA2"] = swath = 0.4 / parameters["SCSS"].max()
    parameters["TOA1"] = -swath
    root["Global"]["TOASwath"] = {"TOAMin": -swath, "TOAMax": swath}
    root["Channel"]["Parameters"][0]["TOASaved"] = 2 * swath

    with path.open("w+b") as stream:
        cphd.Writer(stream, cphd.Metadata(xmltree=tree)).write_pvp("1", parameters)
        stream.seek(0)
        stream.seek(int(cphd.read_file_header(stream)[1]["SIGNAL_BLOCK_BYTE_OFFSET"]))
        run = max(2**22 // count, 1)
        noise = torch.randn(run, count, dtype=torch.complex64)
        for start in range(0, len(parameters), run):
            block = torchsar.simulate.point_targets(
                geometry.select(slice(start, start + run)), TARGETS
            )
            parts = (block + noise[torch.randperm(len(block))]).numpy().view(np.float32)
            stream.write(
                (parts.astype(">f4") if kind == "CF8" else (1e3 * parts).astype(">i2")).data
            )
    return path


def read(folder: Path, options: argparse.Namespace) -> None:
    def with_sarkit(path: Path) -> np.ndarray:
        with path.open("rb") as stream, cphd.Reader(stream) as reader:
            signal, parameters = reader.read_channel("1")
        if signal.dtype.names is None:
            return signal.astype(np.complex64)
        parts = signal.view(">i2").astype(np.float32)
        parts *= parameters["AmpSF"].astype(np.float32)[:, None]
        return parts.view(np.complex64)

    for kind in ("CF8", "CI4"):
        path = write(folder / "read.cphd", scenes.orbit(options.shrink), kind)
        assert np.array_equal(io.read_cphd(path).samples.numpy(), with_sarkit(path))
        ours, theirs = fastest(lambda p=path: io.read_cphd(p), lambda p=path: with_sarkit(p))
        print(
            f"{kind}, {path.stat().st_size / 1e6:,.0f} MB: torchsar {ours:.3f} s, "
            f"sarkit {theirs:.3f} s, ratio {ours / theirs:.2f}"
        )


def sicd(folder: Path, options: argparse.Namespace) -> None:
    from fastsar import form_cphd, products

    scene = scenes.orbit(options.shrink)
    path, extent = write(folder / "scene.cphd", scene), np.array(scene.shape) * scene.spacing
    pixels = {"extent": tuple(extent), "spacing": scene.spacing}

    def ours() -> tuple[int, ...]:
        (image := form_image(path, **pixels)).save(folder / "ours.nitf")
        return image.shape

    def theirs() -> tuple[int, ...]:
        result = form_cphd(str(path), backend="cpu", **pixels)
        (folder / "theirs.nitf").unlink(missing_ok=True)
        products.write_sicd(str(folder / "theirs.nitf"), result)
        return result["image"].shape

    shapes = []
    warnings.simplefilter("ignore")
    form_cphd(str(write(folder / "warm.cphd", scenes.orbit(48))), backend="cpu")  # it compiles once
    times = fastest(lambda: shapes.append(ours()), lambda: shapes.append(theirs()), seconds=20)
    print(
        f"CPHD to SICD: torchsar {times[0]:.2f} s for {shapes[0]}, FastSAR {times[1]:.2f} s for "
        f"{shapes[1]}, ratio {times[0] / times[1]:.3f}"
    )


def large(folder: Path, options: argparse.Namespace) -> None:
    """As in an Umbra file, the scene takes a small part of each pulse's ranges."""
    scene = scenes.orbit(options.shrink)
    count = int(options.gigabytes * 1e9 / 8 / len(scene.positions)) + 1
    step = scene.frequency_step * scene.num_frequencies / count
    path = write(folder / "large.cphd", replace(scene, num_frequencies=count, frequency_step=step))
    print(f"{path.stat().st_size / 1e9:.2f} GB, under a cap of {options.cap:g} GB:", flush=True)
    child = multiprocessing.get_context("spawn").Process(target=_capped, args=(path, options.cap))
    child.start()
    child.join()
    if child.exitcode:
        raise SystemExit(f"it failed, with exit code {child.exitcode}")


def _capped(path: Path, gigabytes: float) -> None:
    """The cap is on the address space, which is stricter than one on resident memory."""
    resource.setrlimit(resource.RLIMIT_AS, (int(gigabytes * 1e9),) * 2)
    seconds, image = timed(lambda: form_image(path, device="cpu"))
    seconds += timed(lambda: image.save(path.with_suffix(".nitf")))[0]
    for target in TARGETS:
        row, column = np.rint(image.to_pixel(*image.frame.to_geodetic(target))).astype(int)
        near = image.pixels[row - 20 : row + 21, column - 20 : column + 21].abs()
        assert near[20, 20] == near.max() > 30 * near.median()
    status = Path("/proc/self/status").read_text().splitlines()
    peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
    print(f"{image.grid} to SICD in {seconds:.1f} s, with {peak / 1e9:.2f} GB resident at most")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (read, sicd, large)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--shrink", type=int, default=2, help="of the orbit scene, on each side")
    parser.add_argument("--gigabytes", type=float, default=8.0, help="of the large file")
    parser.add_argument("--cap", type=float, default=4.0, help="in gigabytes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[arguments.job](Path(scratch), arguments)
