"""Reading input and writing output. `-` is standard input or output."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import suppress

from eqsat.ir.core import Module
from eqsat.ir.diagnostics import Location, error_at
from eqsat.ir.verifier import verify
from eqsat.signals import signals_deferred
from eqsat.syntax import MAX_INPUT_BYTES, decode_text, parse

DRAFTS = f".eqsat-{'[0-9a-f]' * 12}.tmp"
"""A glob for the files that `write_text` leaves if it is killed."""

_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_text(path: str) -> str:
    name = display_name(path)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            chunks = []
            size = 0
            while size <= MAX_INPUT_BYTES and (chunk := file.read(1 << 20)):
                chunks.append(chunk)
                size += len(chunk)
    except OSError as error:
        raise error_at(Location(name), f"cannot read the file: {error.strerror}") from None
    return decode_text(b"".join(chunks), name)


def read_module(path: str) -> Module:
    """The verified module in a file."""
    module = parse(read_text(path), display_name(path))
    verify(module)
    return module


def write_text(path: str, text: str) -> None:
    """Write a file whole or not at all."""
    contents = text.encode("utf-8", "surrogateescape")
    if path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(contents)
        sys.stdout.buffer.flush()
        return
    try:
        _replace(path, contents)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise error_at(Location(path), f"cannot write the file: {error.strerror}") from None


def _replace(path: str, contents: bytes) -> None:
    if path.endswith(os.sep):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and (not stat.S_ISREG(mode) or path.startswith(_STREAMS)):
        # A device or a pipe must not be replaced, and nor must a log that the shell has opened.
        with open(path, "ab" if stat.S_ISREG(mode) else "wb") as file:
            file.write(contents)
        return
    target = os.path.realpath(path)
    with signals_deferred():
        _swap_in(target, contents, mode)


def _swap_in(target: str, contents: bytes, mode: int | None) -> None:
    draft = os.path.join(os.path.dirname(target), f".eqsat-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(contents)
        if mode is not None:
            os.chmod(draft, stat.S_IMODE(mode))
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
