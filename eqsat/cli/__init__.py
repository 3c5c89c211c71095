"""The `eqsat` command. Each subcommand is a module with `main(arguments) -> int`."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from eqsat import __version__
from eqsat.ir.diagnostics import EqsatError
from eqsat.signals import unwinding_on_termination

COMMANDS = {
    "opt": "run passes on a module, as tf-opt does",
    "partition": "split host from device with as little traffic as possible",
    "check": "look for a difference in meaning between two modules",
    "fuzz": "check passes and rules on random programs",
    "batch": "transform many files, here or on a Dask cluster",
    "rules": "list, lint and test rules, and show their tables",
    "explain": "say which rules made an op, or why one did not fire",
    "extract": "find the cheapest terms of an e-graph in JSON",
    "encode": "print a module as an egglog program",
    "decode": "read such a program back",
}

_WITH_CHILDREN = ("batch", "fuzz")
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def run() -> None:
    """The console script: `main`, in a process that has nothing else to do."""
    # The IR has no cycles, and on a large module the collector would take a third of the time.
    gc.set_threshold(200_000, 50, 100)
    _prepare_streams()
    status = main()
    gc.freeze()
    sys.exit(status)


def _prepare_streams() -> None:
    """Standard output is UTF-8 in any locale, as files are, and a file's name keeps its bytes."""
    for name, number, access in (("stdout", 1, os.O_RDONLY), ("stderr", 2, os.O_WRONLY)):
        if getattr(sys, name) is None:
            # The stream was closed. Writing a result must fail, and messages are dropped.
            os.dup2(os.open(os.devnull, access), number)
            setattr(sys, name, os.fdopen(number, "w", errors="backslashreplace", closefd=False))
    # Under PYTHONUNBUFFERED, Python's own stream would drop the rest of a short write.
    buffering = 1 if os.isatty(1) or getattr(sys.stdout, "write_through", False) else -1
    sys.stdout = os.fdopen(1, "w", buffering, "utf-8", "surrogateescape", closefd=False)


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = [*(sys.argv[1:] if arguments is None else arguments)] or [""]
    try:
        return _run_to_the_end(command, rest)
    except EqsatError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except ImportError as error:
        # A native module reports Ctrl-C in this way while it sets itself up.
        if isinstance(error.__context__, KeyboardInterrupt):
            return _INTERRUPTED
        raise
    except MemoryError:
        print("eqsat: error: out of memory", file=sys.stderr)
        return 1
    except OSError as error:
        _discard_output()
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        subject = f"{error.filename}: " if error.filename else ""
        print(f"eqsat: error: {subject}{error.strerror or error}", file=sys.stderr)
        return 1


def _run_to_the_end(command: str, arguments: list[str]) -> int:
    """A failure to write the last of the output counts, even after `--help`."""
    with unwinding_on_termination() if command in _WITH_CHILDREN else nullcontext():
        try:
            status = _dispatch(command, arguments)
        except SystemExit:
            sys.stdout.flush()
            raise
    sys.stdout.flush()
    return status


def _dispatch(command: str, arguments: list[str]) -> int:
    if command in COMMANDS:
        status: int = importlib.import_module(f"eqsat.cli.{command}").main(arguments)
        return status
    if command == "help" and arguments and arguments[0] in COMMANDS:
        return _dispatch(arguments[0], [*arguments[1:], "--help"])
    if command == "--version":
        print(f"eqsat {__version__}")
        return 0
    rows = [f"  {name:<10} {summary}" for name, summary in COMMANDS.items()]
    usage = "\n".join(["usage: eqsat COMMAND [--help] ...", "", *rows])
    if command in ("-h", "--help", "help"):
        print(usage)
        return 0
    problem = f"unknown command '{command}'" if command else "a command is needed"
    print(f"{usage}\n\neqsat: error: {problem}", file=sys.stderr)
    return 2


def _discard_output() -> None:
    """Keep Python from trying a broken standard output again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
