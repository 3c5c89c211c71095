"""`eqsat batch`: run `opt` or `partition` on many files."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from eqsat.batch.recipe import Optimiser, Passes, Recipe
from eqsat.batch.records import RECORDS, Record
from eqsat.batch.run import Batch, Progress
from eqsat.cli import numbers
from eqsat.cli import options as shared

_USAGE = "%(prog)s INPUT... --out DIR [OPTIONS] -- opt|partition ARGUMENTS..."
_ONE_FILE_ONLY = {
    "file": "FILE is for single runs; a batch takes its inputs before '--'",
    "output": "-o is for single runs; a batch takes --out before '--'",
    "report": "--report is for single runs; in a batch, each record holds its file's report",
    "stats": "--stats is for single runs",
    "stats_json": "--stats-json is for single runs",
}
"""The arguments of `opt` and `partition` that make no sense for many files."""


def build_parser() -> shared.Parser:
    summary = (
        "Transform many files into a mirrored tree. A rerun skips what is done.\n"
        f"DIR/{RECORDS} gets a record for each file."
    )
    parser = shared.Parser("batch", summary)
    parser.usage = _USAGE
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="a file, a folder of .mlir files, or a glob")
    add("--out", required=True, metavar="DIR", help="the folder for outputs")
    shared.add_workers(parser, "one for each core")
    add("--timeout", type=numbers.seconds, metavar="SECONDS", help="fail a file that takes longer")
    add("--force", action="store_true", help="also transform the files that are done")
    add("--overwrite-inputs", action="store_true", help="let an output replace its own input")
    return parser


def main(arguments: list[str]) -> int:
    parser = build_parser()
    split = arguments.index("--") if "--" in arguments else len(arguments)
    command, *rest = arguments[split + 1 :] or [""]
    if command not in ("opt", "partition"):
        if {"-h", "--help"} & {*arguments}:
            parser.print_help()
            return 0
        parser.error("expected '-- opt ARGUMENTS' or '-- partition ARGUMENTS' at the end")
    options = parser.parse(arguments[:split])
    if options.scheduler is not None:
        # Dask logs tracebacks of the failures that the batch reports in a line.
        logging.disable(logging.ERROR)
    recipe, workers = _recipe(command, rest), (options.jobs, options.scheduler, options.timeout)
    with _progress() as progress:
        batch = Batch(recipe, options.out, *workers, options.force, progress)
        summary = batch.run(options.inputs, options.overwrite_inputs)
    records = os.path.join(options.out, RECORDS).encode(errors="backslashreplace").decode()
    print(f"{summary}; records in {records}")
    return 1 if summary.failed else 0


def _recipe(command: str, arguments: list[str]) -> Recipe:
    parser = import_module(f"eqsat.cli.{command}").build_parser()
    flags = parser.parse(arguments)
    for name, message in _ONE_FILE_ONLY.items():
        if getattr(flags, name, None) != parser.get_default(name):
            parser.error(message)
    settings = shared.settings_from(parser, flags)
    if command == "partition":
        from eqsat.cli.partition import options_from

        return Recipe(Optimiser(options_from(flags), flags.syntax, flags.check), settings)
    step = Passes((*flags.passes,), flags.syntax, flags.split_input_file, flags.verify_diagnostics)
    return Recipe(step, settings)


@contextmanager
def _progress() -> Iterator[Progress]:
    """Messages go to standard error as they come, above a bar if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda record, _: sys.stderr.writelines(f"{each}\n" for each in record.diagnostics)
        return
    from tqdm import tqdm

    failed = 0

    def advance(record: Record, total: int) -> None:
        nonlocal failed
        failed += record.status == "failed"
        for each in record.diagnostics:
            bar.write(str(each), sys.stderr)
        bar.total = total
        bar.set_postfix(failed=failed, refresh=False)
        bar.update()

    with tqdm(unit=" files", leave=False) as bar:
        yield advance
