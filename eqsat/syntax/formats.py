"""Turning a file's bytes into text, and naming the formats that get mistaken for MLIR text."""

from __future__ import annotations

import re

from eqsat.ir.diagnostics import EqsatError, Location, Source, error_at

MAX_INPUT_BYTES = 512 << 20
"""A caller need read no more of a file than this and one byte."""

EXECUTOR_MESSAGE = "this module is still in tf_executor form, and eqsat reads the functional form"
EXECUTOR_HELP = (
    "convert it with `tf-opt -tf-executor-island-coarsening -canonicalize`, "
    "or dump it later in the TPU bridge"
)

_BYTECODE = (
    "this is MLIR bytecode, not MLIR text",
    "convert it with `tf-opt FILE -o FILE.mlir`, or with the `mlir-opt` that has its dialects",
)
_GRAPH = (
    "this is a TensorFlow GraphDef, not MLIR text",
    "convert it with `tf.mlir.experimental.convert_graph_def`",
)
_SAVED_MODEL = (
    "this is a TensorFlow SavedModel, not MLIR text",
    "convert it with `tf.mlir.experimental.convert_saved_model`",
)
_HLO = (
    "this is HLO text, not MLIR text",
    "convert it with `xla-translate --hlo-text-to-mlir-hlo`",
)

_FOREIGN_START = re.compile(
    r"(?:\s++|(?://|# )[^\n]*+)*+"
    r"(?:(HloModule|ENTRY)\s|((?:node|library|versions)\s*+:?\s*+[{<])|(saved_model_schema))"
)
_LENGTH = r"[\x80-\xff]{0,4}[\x00-\x7f]"
_BINARY_GRAPH = rf"\n{_LENGTH}\n{_LENGTH}[\w./\-]+\x12"
"""A protocol buffer whose first node has a name and then an op."""
_BINARY_SAVED_MODEL = "\x08\x01\x12"


def decode_text(data: bytes, name: str) -> str:
    """The text of the file `name`, with `\\n` at the ends of lines. Raises `EqsatError`."""
    _check_not_binary(data[:1024].decode("latin-1"), name)
    _check_size(len(data), name)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        raise _encoding_error(Source(name, before + " "), len(before)) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text[:2]:
        raise _encoding_error(Source(name), 0)
    return text


def check_is_mlir(source: Source) -> None:
    """Refuse text that is recognisably something else."""
    text = source.text
    _check_not_binary(text[:1024], source.name)
    _check_size(len(text), source.name)
    if match := _FOREIGN_START.match(text):
        group = match.lastindex or 0
        raise error_at(source.locate(match.start(group)), *(_HLO, _GRAPH, _SAVED_MODEL)[group - 1])
    if not text.isascii() and (match := re.search("[\ud800-\udfff]", text)):
        raise _encoding_error(source, match.start())


def _check_size(size: int, name: str) -> None:
    if size > MAX_INPUT_BYTES:
        message = f"the input is larger than the limit of {MAX_INPUT_BYTES >> 20} MB"
        raise error_at(Location(name), message)


def _check_not_binary(start: str, name: str) -> None:
    if start.startswith("ML\xefR"):
        raise error_at(Location(name), *_BYTECODE)
    if start.startswith(_BINARY_SAVED_MODEL):
        raise error_at(Location(name), *_SAVED_MODEL)
    if "\x12" in start and re.match(_BINARY_GRAPH, start):
        raise error_at(Location(name), *_GRAPH)


def _encoding_error(source: Source, offset: int) -> EqsatError:
    return error_at(
        source.locate(offset)._replace(text=""),
        "this is not text in UTF-8",
        "save the file as UTF-8; Windows often writes UTF-16, which `iconv -f utf-16` converts",
    )
