"""The GOTCHA reader, on measured files and on files written here."""

import shutil

import numpy as np
import pytest
import scenes
import torch
from cases import FORMERS, image_error, relative_error
from scipy.io import savemat

from torchsar import ExactBackprojection, Grid, io

KNOWN = {
    (-15.60, 21.62): 28.6592 + 66.4319j,
    (-27.80, 38.82): 9.2367 + 35.7366j,
    (14.06, -16.24): -13.2891 + 9.9262j,
}


@pytest.mark.parametrize("kind", FORMERS)
def test_measured_values(gotcha_folder, kind):
    collection = io.read_gotcha(gotcha_folder)
    assert collection.samples.shape == (469, 424)
    for (x, y), value in KNOWN.items():
        former = kind(Grid((200, 200), 0.2, center=(x, y, 0)), collection.geometry)
        assert former(collection.samples)[100, 100].item() == pytest.approx(value, rel=3e-4)


@pytest.mark.parametrize("kind", FORMERS)
def test_the_whole_measured_image(gotcha_folder, kind):
    collection, (scene, _) = io.read_gotcha(gotcha_folder), scenes.gotcha()
    former = kind(scene.grid(), collection.geometry)
    assert (
        image_error(scene, collection.samples, former(collection.samples), 512) < former.tolerance
    )


def test_the_files_own_autofocus_keeps_the_reflector_sharp(gotcha_folder):
    grid = Grid((64, 64), 0.05, center=(-15.6, 21.6, 0))
    plain, corrected = (io.read_gotcha(gotcha_folder, autofocus=flag) for flag in (False, True))
    peaks = [
        ExactBackprojection(grid, c.geometry)(c.samples).abs().max() for c in (plain, corrected)
    ]
    assert peaks[1] > 0.9 * peaks[0]
    assert not torch.equal(plain.samples, corrected.samples)


def write(path, pulses=3, first=0, **changes):
    x = np.arange(first, first + pulses, dtype=np.float32)[None]
    fields = {
        "fp": (np.arange(4)[:, None] + 1j * x).astype(np.complex64),
        "freq": 9e9 + 1e6 * np.arange(4.0)[:, None],
        "x": x,
        "y": x * 0 + 7e3,
        "z": x * 0 + 7e3,
    } | changes
    savemat(
        path,
        {"data": {name: value for name, value in fields.items() if value is not None}},
        appendmat=False,
    )
    return path


def test_folders_as_users_keep_them(tmp_path):
    folder = tmp_path / "passe n°1"
    folder.mkdir()
    files = [write(folder / "az001_HH.MAT"), write(folder / "az002_HH.mat", pulses=1, first=3)]
    (folder / "._az001_HH.mat").write_bytes(b"resource fork")
    (folder / "README.txt").write_text("notes")
    for source in (folder, str(folder), files):
        collection = io.read_gotcha(source)
        assert (
            collection.samples.imag[:, 0].tolist()
            == collection.geometry.positions[:, 0].tolist()
            == [0, 1, 2, 3]
        )
    assert collection.geometry.frequency_step.item() == pytest.approx(1e6)
    part = collection[[3, 1]]
    assert part.samples.imag[:, 0].tolist() == part.geometry.positions[:, 0].tolist() == [3, 1]
    assert (
        relative_error(part.geometry.reference_range, part.geometry.positions.norm(dim=-1)) < 1e-15
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: write(d / "b_VV.mat", first=3), r"mixes polarizations \(HH, VV\)"),
        (lambda d: write(d / "pass2_HH.mat", first=3), "mixes passes"),
        (lambda d: shutil.copy(d / "pass1_HH.mat", d / "pass1_HH (1).mat"), "same pulses"),
        (
            lambda d: write(d / "z.mat", first=3, freq=8e9 + 1e6 * np.arange(4.0)),
            "z.mat: its frequencies differ",
        ),
        (
            lambda d: write(d / "a.mat", first=3, freq=9e9 + 1e6 * np.arange(4.0) ** 2),
            "not evenly spaced",
        ),
        (lambda d: write(d / "z.mat", fp=None), "z.mat is not a GOTCHA file: it has no field 'fp'"),
        (lambda d: write(d / "z.mat", fp=np.ones((3, 4))), "not frequencies by pulses"),
        (lambda d: write(d / "z.mat", x=np.full(3, np.nan)), "z.mat has positions"),
        (lambda d: savemat(d / "z.mat", {"data": np.ones(3)}), "z.mat is not a GOTCHA file"),
        (
            lambda d: (d / "z.mat").write_bytes((d / "pass1_HH.mat").read_bytes()[:300]),
            "z.mat is not a whole",
        ),
        (lambda d: (d / "z.mat").write_text("<html>404</html>"), "z.mat is not a whole"),
        (lambda d: (d / "pass1_HH.mat").unlink(), "has no .mat files"),
    ],
)
def test_bad_folders_name_the_file_and_the_cause(tmp_path, spoil, message):
    write(tmp_path / "pass1_HH.mat")
    spoil(tmp_path)
    with pytest.raises(ValueError, match=message):
        io.read_gotcha(tmp_path)
