"""The `torchsar` command: its ranks, its signals and its exit codes."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence

import torch

from torchsar import distributed
from torchsar.cli import arguments, commands
from torchsar.imaging.job import choose_device


def main(words: Sequence[str] | None = None) -> int:
    options = arguments.parser().parse_args(words)
    logging.getLogger("jbpy").setLevel(logging.CRITICAL)  # it logs each bad field of a broken file
    # torchrun and schedulers stop a job this way, and it should leave no half-written file either.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: commands.say("warning", message)
            _run(options)
    except KeyboardInterrupt:
        print("torchsar: interrupted", file=sys.stderr)
        return 130
    except (ValueError, OSError, MemoryError, torch.distributed.DistError) as error:
        commands.say("error", error)
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _run(options: argparse.Namespace) -> None:
    run = getattr(commands, options.command)
    if options.command not in ("form", "batch") or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return run(options)
    with distributed.joined(choose_device(options.device, options.backend)) as options.device:
        if options.command == "form" and torch.distributed.get_rank():
            warnings.simplefilter("ignore")  # rank 0 gives the same ones
        return run(options)
