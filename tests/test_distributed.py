"""Two real processes on loopback, started by torchrun."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scenes
from cases import relative_error, white
from test_moving_files import capella

import torchsar
from torchsar import cli, distributed, io

TESTS = Path(__file__).parent
# Rank 1 dies as it starts to form, while rank 0 goes on to wait for it.
DYING = """
import os, sys
from torchsar import cli, execute
if os.environ["RANK"] == "1":
    execute.run = lambda *_: os.kill(os.getpid(), 9)
sys.exit(cli.main())
"""


def torchrun(*words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", *map(str, words)]
    paths = os.pathsep.join(map(str, [TESTS.parent / "benchmarks", *sys.path]))
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONPATH": paths}
    settings["CUDA_VISIBLE_DEVICES"] = ""
    return subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=100
    )


@pytest.fixture
def folder(tmp_path):
    scene = scenes.orbit(100)
    for seed, name in enumerate("abc"):
        collection = io.Collection(white(scene, seed=seed), scene.geometry())
        io.write_cphd(tmp_path / f"{name}.cphd", collection.located(48.0, 11.0))
    return tmp_path


def test_shared_images_and_data_parallel_training(folder):
    if "TORCHSAR_DATA" in os.environ:
        capella(folder / "strip.cphd")
    done = torchrun(TESTS / "ranks.py", folder)
    assert done.returncode == 0, done.stderr
    assert len(list(folder.glob("passed-*"))) == 2


def test_a_batch_goes_past_a_bad_file_and_a_rerun_skips_what_is_done(folder, capsys):
    whole = (folder / "a.cphd").read_bytes()
    (folder / "a.cphd").write_bytes(whole[:-999])
    words = [
        "batch",
        *map(str, sorted(folder.glob("*.cphd"))),
        "--into",
        str(folder / "out"),
        "--suffix",
        "npy",
    ]
    done = torchrun("-m", "torchsar", *words)
    assert done.returncode
    assert "a.cphd" in done.stderr
    assert "1 of 3 files could not be formed" in done.stderr
    stamps = {path.name: path.stat().st_mtime_ns for path in (folder / "out").iterdir()}
    assert set(stamps) == {"b.npy", "c.npy"}
    assert (
        relative_error(np.load(folder / "out/b.npy"), torchsar.form_image(folder / "b.cphd").pixels)
        < 1e-6
    )

    (folder / "a.cphd").write_bytes(whole)
    assert cli.main(words) == 0
    assert capsys.readouterr().out.count("is done") == 2
    assert (folder / "out/a.npy").exists()
    assert all(
        (folder / "out" / name).stat().st_mtime_ns == stamp for name, stamp in stamps.items()
    )


def test_a_rank_that_dies_fails_the_job_and_leaves_the_output_alone(folder):
    (script := folder / "dying.py").write_text(DYING)
    (output := folder / "a.npy").write_text("earlier")
    before = set(folder.iterdir())
    assert torchrun(script, "form", folder / "a.cphd", "-o", output).returncode
    assert output.read_text() == "earlier"
    assert set(folder.iterdir()) == before


def test_inputs_that_would_share_an_output_are_refused(folder, capsys):
    assert (
        cli.main(["batch", str(folder / "a.cphd"), str(folder / "x/a.cphd"), "--into", str(folder)])
        == 1
    )
    assert "would both be written" in capsys.readouterr().err


def test_sharing_needs_ranks():
    scene = scenes.chip(16)
    with pytest.raises(ValueError, match="torchrun"):
        distributed.Shared(torchsar.ExactBackprojection(scene.grid(), scene.geometry()))
