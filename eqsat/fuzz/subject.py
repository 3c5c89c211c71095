"""Running another tf-opt-like command, on many programs at a time."""

from __future__ import annotations

import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import accumulate
from typing import NamedTuple

from eqsat.ir.diagnostics import Location, error_at
from eqsat.signals import signals_deferred, unwinding_on_termination

_SEPARATOR = "// -----\n"
_FILE = "programs.mlir"
_SECONDS = 120
"""For one call, which gets a second more for each program."""


class Reply(NamedTuple):
    output: str
    """Empty if the command gave none."""
    errors: str
    status: int


def transform(command: str, passes: Sequence[str], texts: Sequence[str]) -> list[Reply]:
    """A reply for each program. A batch whose parts cannot be told apart runs again in halves."""
    if len(texts) <= 1:
        return [_call(command, passes, [text]) for text in texts]
    reply = _call(command, passes, texts)
    outputs = re.split(r"(?m)^// -----\r?$", reply.output)
    if len(outputs) != len(texts) or reply.status < 0:
        half = len(texts) // 2
        return transform(command, passes, texts[:half]) + transform(command, passes, texts[half:])
    errors = _errors_by_part(reply.errors, texts)
    return [
        Reply(output.lstrip(), error, 0)
        if output.strip()
        else Reply("", error, 1)
        if error
        else _call(command, passes, [text])
        for text, output, error in zip(texts, outputs, errors, strict=True)
    ]


def _errors_by_part(errors: str, texts: Sequence[str]) -> list[str]:
    """Each error goes to the program that holds its line, with lines counted from there."""
    starts = [0, *accumulate(text.count("\n") + 1 for text in texts)]
    parts = [""] * len(texts)
    for line, rest in re.findall(rf"(?m)^{re.escape(_FILE)}:(\d+)(:\d+: error: .*)", errors):
        for index in range(len(texts)):
            if starts[index] < int(line) <= starts[index + 1]:
                parts[index] += f"{_FILE}:{int(line) - starts[index]}{rest}\n"
    return parts


def _call(command: str, passes: Sequence[str], texts: Sequence[str]) -> Reply:
    flags = [f"-{name}" for name in passes] + ["-split-input-file"] * (len(texts) > 1)
    seconds = _SECONDS + len(texts)
    with unwinding_on_termination(), ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="eqsat-fuzz-"))
        path = os.path.join(folder, _FILE)
        with open(path, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(_SEPARATOR.join(texts))
        with signals_deferred():
            process = stack.enter_context(_start(command, [path, *flags]))
            stack.callback(_end_group, process.pid)
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            message = f"'{command}' did not finish in {seconds} seconds"
            raise error_at(Location("--subject"), message) from None
    return Reply(output, errors.replace(path, _FILE), process.returncode)


def _end_group(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _start(command: str, arguments: list[str]) -> subprocess.Popen[str]:
    """The command leads a process group, so that its children end with it."""
    try:
        return subprocess.Popen(
            [*shlex.split(command), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="surrogateescape",
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise error_at(Location("--subject"), f"cannot run '{command}': {reason}") from None
