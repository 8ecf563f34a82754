"""The command, and the pictures that it and `show` draw."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from test_gotcha import write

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
        (["a.mat", "-o", "old.png", "--spacing", "0"], "spacing must not be zero"),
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
