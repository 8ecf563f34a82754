"""The command, and the pictures that it and `show` draw."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from test_gotcha import write
from test_imaging import brightest, umbra

import torchsar
from torchsar.cli import main


def test_demo_focuses_its_runway_lights(tmp_path):
    assert main(["demo", "-o", str(tmp_path / "démo 1.NPY")]) == 0
    image = np.abs(np.load(tmp_path / "démo 1.NPY"))
    light = image[512, 512 + round(71 / 0.24)]
    assert light > 10 * np.median(image)
    assert light > 5 * image[512 + 4, 512 + round(71 / 0.24)]


def test_form_puts_the_reflector_in_its_place(gotcha_folder, tmp_path, capsys):
    assert (
        main(
            [
                "form",
                str(gotcha_folder),
                "-o",
                str(tmp_path / "lot.npy"),
                "--extent",
                "60",
                "--spacing",
                "0.2",
            ]
        )
        == 0
    )
    image = np.abs(np.load(tmp_path / "lot.npy"))
    assert np.unravel_index(image.argmax(), image.shape) == (150 - 78, 150 + 108)
    assert main(["form", str(gotcha_folder), "-o", str(tmp_path / "lot.png")]) == 0
    assert pyplot.imread(tmp_path / "lot.png")[200:600, 200:600, 0].std() > 0.08
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing", "-o", "old.png"], "no such file"),
        (["old.png", "-o", "old.png"], "is an input"),
        (["a.mat", "-o", "new.jpg"], "must end in .png or .npy"),
        (["a.mat", "-o", "nowhere/new.png"], "folder that exists"),
        (["a.mat", "-o", "old.png", "--tolerance", "1e-9"], "out of reach"),
        (["a.mat", "-o", "old.png", "--spacing", "0"], "one or two positive lengths"),
        (["a.mat", "-o", "old.png", "--spacing", "1e-6"], "GB of memory"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.mat")
    (tmp_path / "old.png").write_text("precious")
    assert main(["form", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "old.png").read_text() == "precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mat", "old.png"]


def test_long_work_shows_a_bar_and_stops_on_ctrl_c(tmp_path):
    write(
        tmp_path / "a.mat", pulses=20_000, x=np.linspace(-100, 100, 20_000), y=np.full(20_000, 7e3)
    )
    arguments = [
        "form",
        "a.mat",
        "-o",
        "b.npy",
        "--algorithm",
        "exact",
        "--extent",
        "40",
        "--spacing",
        "0.01",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "torchsar", *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background shell ignores it
    ) as process:
        assert b"forming" in process.stderr.read(20)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130
    assert b"100%" not in rest
    assert b"Traceback" not in rest
    assert not (tmp_path / "b.npy").exists()


def test_show_keeps_a_point_and_places_it_in_metres():
    image = torch.full((5000, 300), 1e-3 + 0j)
    image[4001, 17], image[0, 0] = 1, float("nan")
    ax = torchsar.show(
        image, torchsar.Grid((5000, 300), (0.1, 0.5), center=(100, 0, 0)), title="$5 ^ {"
    )
    ax.figure.canvas.draw()
    drawn, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    up, across = np.unravel_index(drawn.argmax(), drawn.shape)
    assert drawn.max() == 0
    assert left + (across + 0.5) / drawn.shape[1] * (right - left) == pytest.approx(250.1, abs=0.3)
    assert bottom + (up + 0.5) / drawn.shape[0] * (top - bottom) == pytest.approx(-66.5)
    assert ax.get_xlabel() == "x (m)"
    pyplot.close("all")


def test_show_takes_arrays_and_blank_images_and_refuses_batches():
    assert torchsar.show(np.zeros((3, 4))[::-1]).images[0].get_array().shape == (4, 3)
    pyplot.close("all")
    with pytest.raises(ValueError, match="pick one from a batch"):
        torchsar.show(torch.ones(2, 3, 4))


@pytest.fixture
def vendor_file(tmp_path, monkeypatch):
    """The latitude, longitude and height of the target in "scène 1.CPHD", in the working folder."""
    monkeypatch.chdir(tmp_path)
    return umbra(tmp_path / "scène 1.CPHD")[1]


def test_a_vendors_file_becomes_each_format(vendor_file, capsys):
    for output in ("a b.NITF", "é.Tif", "a.png", "a.npy"):
        assert main(["form", "scène 1.CPHD", "-o", output]) == 0
    assert capsys.readouterr().err == ""
    stored = torchsar.io.read_sicd("a b.NITF")
    assert stored.to_pixel(*vendor_file) == pytest.approx(brightest(stored), abs=0.05)
    assert np.load("a.npy").shape == stored.shape[::-1]

    assert main(["info", "scène 1.CPHD", "a b.NITF"]) == 0
    told = capsys.readouterr().out
    for fact in ("CPHD 1.1.0", "'Primary' (H:H)", "160 vectors of 200", "Umbra-09, spotlight",
                 "9.319 to 10.28 GHz", "latitude -14.276301", "a b.NITF: SICD"):  # fmt: skip
        assert fact in told


def test_odd_names_work_or_get_one_line(vendor_file, capsys):
    Path("scène 1.CPHD").rename("~a scene.cphd")
    assert main(["form", "~a scene.cphd", "-o", "~an image.npy"]) == 0
    assert main(["batch", "~a scene.cphd", "--into", ".", "--suffix", "_look.npy"]) == 0
    assert np.array_equal(np.load("~an image.npy"), np.load("~a scene_look.npy"))
    Path("loop.npy").symlink_to("loop.npy")
    assert main(["form", "~a scene.cphd", "-o", "loop.npy"]) == 1
    assert "loop.npy: the output must be a file" in capsys.readouterr().err


def test_the_options_reach_the_reader_and_the_grid(vendor_file, capsys):
    center = ["--center", *map(str, vendor_file[:2]), "--height", str(vendor_file[2])]
    reading = [
        "--pulses",
        "40",
        "120",
        "--band",
        "9.5e9",
        "1e10",
        "--channel",
        "HH",
        "--sign",
        "-1",
    ]
    pixels = ["--extent", "4", "6", "--spacing", "0.2", "--window", "none", "--plane", "slant"]
    assert main(["form", "scène 1.CPHD", "-o", "a.npy", *center, *reading, *pixels]) == 0
    assert np.load("a.npy").shape == (20, 30)
    assert np.load("a.npy")[10, 15] == pytest.approx(80 * 103, rel=1e-3)
    assert main(["form", "scène 1.CPHD", "-o", "a.npy", "--quick-look", "40"]) == 0
    assert max(np.load("a.npy").shape) == 40
    assert main(["form", "scène 1.CPHD", "-o", "a.tif", "--complex", "--autofocus"]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["form", "cut.cphd"], "cut.cphd: it is truncated"),
        (["info", "cut.cphd"], "cut.cphd: it is truncated"),
        (["info", "old.nitf"], "old.nitf: it is not a CPHD file"),
        (["form", "scène 1.CPHD", "--channel", "VV"], "1.CPHD: it has no channel 'VV'"),
        (["form", "scène 1.CPHD", "--center", "48", "11"], "1.CPHD: the centre (48.0"),
        (["form", "scène 1.CPHD", "--like", "cut.cphd"], "error: cut.cphd: it is not a SICD"),
        (["form", "scène 1.CPHD", "--like", "old.nitf"], "old.nitf is an input"),
        (["form", "scène 1.CPHD", "--dem", "a.tif"], "SICD holds only flat grids"),
        (["form", "scène 1.CPHD", "--height", "5"], "give both"),
        (["form", "scène 1.CPHD", "--complex"], "--complex is for a .tif"),
        (["form", "scène 1.CPHD", "cut.cphd"], "one CPHD file at a time"),
        (["form", "a.mat"], "no place on the Earth"),
    ],
)
def test_bad_vendor_input_is_one_line_and_loses_nothing(arguments, message, vendor_file, capsys):
    Path("cut.cphd").write_bytes(Path("scène 1.CPHD").read_bytes()[:-9])
    Path("old.nitf").write_text("precious")
    before = set(Path().iterdir()) | {write(Path("a.mat"))}
    assert main(arguments + ["-o", "old.nitf"] * (arguments[0] == "form")) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert Path("old.nitf").read_text() == "precious"
    assert set(Path().iterdir()) == before
