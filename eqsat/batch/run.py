"""Running a batch. Only this process reads inputs and writes outputs."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from typing import NamedTuple

from eqsat.batch.recipe import Product, Recipe, failure
from eqsat.batch.records import Cause, Record, open_journal
from eqsat.batch.tree import Item, mirror
from eqsat.batch.version import version
from eqsat.batch.workers import Workers, open_workers
from eqsat.egraph import admission
from eqsat.files import DRAFTS, write_text
from eqsat.ir.diagnostics import Diagnostic, EqsatError, Location
from eqsat.process import TimedOut, WorkerLost
from eqsat.syntax import MAX_INPUT_BYTES
from eqsat.workbench.loading import require_loadable

Progress = Callable[[Record, int], object]
"""Is given each record as it is made, and the number of files in the batch."""

_QUEUED_PER_WORKER = 3


class Summary(NamedTuple):
    records: list[Record]
    """One for each file, in the order of the inputs."""
    seconds: float

    @property
    def failed(self) -> list[Record]:
        return [record for record in self.records if record.status == "failed"]

    def __str__(self) -> str:
        statuses = [record.status for record in self.records]
        counts = [f"{statuses.count(each):,} {each}" for each in ("ok", "skipped", "failed")]
        files = f"{len(statuses):,} file{'' if len(statuses) == 1 else 's'}"
        return f"{files} in {self.seconds:.1f} s: {', '.join(counts)}"

    def __repr__(self) -> str:
        return f"<Summary of {self}>"


@dataclass
class Batch:
    recipe: Recipe
    out: str
    jobs: int | None
    scheduler: str | None
    timeout: float | None
    force: bool
    progress: Progress | None

    def run(self, inputs: Iterable[str], overwrite_inputs: bool) -> Summary:
        start = time.monotonic()
        self.items = mirror(inputs, self.out, overwrite_inputs)
        # A slip in a rule file must not fail every file, which would delete their old outputs.
        require_loadable(self.recipe.settings.rules)
        if self.recipe.settings.rules.need_proof:
            admission.admit(None, self.recipe.settings)
        self.digest = self.recipe.digest()
        self.pending: dict[Future[Product], tuple[Item, str]] = {}
        workers = open_workers(self.jobs, self.scheduler, self.timeout)
        with workers, open_journal(self.out) as self.journal:
            self._remove_drafts()
            for item in self.items:
                self._start(item, workers)
                while len(self.pending) >= _QUEUED_PER_WORKER * workers.size:
                    self._collect()
            while self.pending:
                self._collect()
        records = [self.journal.records[item.output] for item in self.items]
        return Summary(records, time.monotonic() - start)

    def _remove_drafts(self) -> None:
        """A batch that was killed in the middle of a write has left one."""
        for folder in {"", *[os.path.dirname(item.output) for item in self.items]}:
            folder = os.path.join(self.out, folder)
            for name in glob(DRAFTS, root_dir=folder):
                with suppress(OSError):
                    os.unlink(os.path.join(folder, name))

    def _start(self, item: Item, workers: Workers) -> None:
        try:
            contents = _read(item.input)
        except OSError as error:
            message = f"cannot read the file: {error.strerror or error}"
            self._finish(item, None, failure(item.input, "unreadable", message))
            return
        digest = _sha256(contents)
        if done := self._already_done(item, digest):
            self.journal.records[item.output] = done
            self._announce(done)
        else:
            self.pending[workers.submit(self.recipe.apply, item.input, contents)] = item, digest

    def _already_done(self, item: Item, digest: str) -> Record | None:
        last = self.journal.records.get(item.output)
        if self.force or last is None or last.recipe_sha256 != self.digest:
            return None
        # The input's name counts, because `host_mlir_module` attributes quote it.
        is_same = last.input == item.input and last.input_sha256 == digest
        is_current = is_same and last.status != "failed"
        if not (is_current or item.in_place) or not self._holds(last):
            return None
        return last if last.status == "failed" else last._replace(status="skipped", cpu_seconds=0.0)

    def _holds(self, record: Record) -> bool:
        """The output is as the record left it."""
        path = os.path.join(self.out, record.output)
        with suppress(OSError):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest() == record.output_sha256
        return False

    def _collect(self) -> None:
        for future in wait(self.pending, return_when=FIRST_COMPLETED).done:
            item, digest = self.pending.pop(future)
            try:
                product = future.result()
            except WorkerLost as lost:
                cause: Cause = "timeout" if isinstance(lost, TimedOut) else "crash"
                product = failure(item.input, cause, str(lost))
            self._finish(item, digest, product)

    def _finish(self, item: Item, digest: str | None, product: Product) -> None:
        last = self.journal.records.get(item.output)
        record = Record(
            item.input,
            item.output,
            "failed" if product.cause else "ok",
            product.cause,
            product.diagnostics,
            product.report,
            round(product.cpu_seconds, 4),
            digest,
            None,
            self.digest,
            version(),
        )
        if product.text is not None:
            record = self._write(record, product.text)
        if record.output_sha256 is None:
            if not item.in_place:
                self._withdraw(item, last)
            self.journal.add(record)
        self._announce(record)

    def _write(self, record: Record, text: str) -> Record:
        """The record goes first. A rerun sees if the output did not follow, whereas a file that was
        overwritten without a record would be transformed twice."""
        path = os.path.join(self.out, record.output)
        written = record._replace(output_sha256=_sha256(text.encode("utf-8", "surrogateescape")))
        self.journal.add(written)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_text(path, text)
        except OSError as error:
            problems = [Diagnostic(Location(path), f"cannot make its folder: {error.strerror}")]
        except EqsatError as error:
            problems = list(error.diagnostics)
        else:
            return written
        diagnostics = (*record.diagnostics, *problems)
        return record._replace(status="failed", cause="unwritable", diagnostics=diagnostics)

    def _withdraw(self, item: Item, last: Record | None) -> None:
        """Take an old output away. One that a batch did not write that way is kept, renamed."""
        path = os.path.join(self.out, item.output)
        with suppress(OSError):
            if last is not None and self._holds(last):
                os.unlink(path)
            elif os.path.isfile(path):
                os.replace(path, f"{path}.stale")

    def _announce(self, record: Record) -> None:
        if self.progress is not None:
            self.progress(record, len(self.items))


def _read(path: str) -> bytes:
    """Enough of a file to refuse it if it is too large. A pipe could hold up the whole batch."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    with open(path, "rb") as file:
        return file.read(-1 if status.st_size <= MAX_INPUT_BYTES else MAX_INPUT_BYTES + 1)


def _sha256(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()
