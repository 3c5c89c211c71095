"""Checking a module: scope and dominance, blocks, terminators and symbols.

`structure` has the checks that belong to single ops.
"""

from __future__ import annotations

from collections.abc import Iterable

from eqsat.ir.attributes import as_string, as_symbol
from eqsat.ir.core import Block, Module, Operation, Region, Value
from eqsat.ir.diagnostics import Diagnostic, EqsatError
from eqsat.ir.dominance import dominator_tree
from eqsat.ir.structure import (
    CHECKS,
    FUNCTION_ATTRIBUTES,
    ISOLATED,
    TERMINATORS,
    Malformed,
    check_branch,
    check_call,
    check_functions,
    check_returned,
)

_CLOSED_DIALECTS = ("builtin.", "func.", "tf_device.")
"""Dialects all of whose ops are in `CHECKS`."""
_KNOWN_DIALECTS = (*_CLOSED_DIALECTS, "arith.", "mhlo.", "stablehlo.")


def verify(module: Module) -> None:
    """Raise `EqsatError` at the first thing that makes `module` invalid."""
    _Verifier(module).run()


def verify_cluster_results(module: Module) -> None:
    """`verify` leaves this out: TensorFlow's tests wrap and mark clusters that fail it."""
    for op in module.op.walk():
        if op.name == "tf_device.cluster":
            try:
                check_returned(op)
            except Malformed as problem:
                raise module.error(op, f"'{op.name}' op {problem}") from None


class _Verifier:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._visible: set[Value] = set()
        """The values that the op being checked may use."""
        self._defined: list[Value] = []
        self._symbols: dict[str, Operation] = {}
        self._ancestors: list[Operation] = []
        self._plain_names: set[str] = set()
        """Names of ops that turned out to have no checks of their own."""

    def run(self) -> None:
        top = self._module.op
        if top.name != "builtin.module":
            raise self._error(top, "cannot stand at the top; expected 'builtin.module'")
        self._check_structure(top)
        self._check_regions(top)
        if len(set(self._defined)) != len(self._defined):
            raise self._double_definition()

    def _error(self, op: Operation, message: str) -> EqsatError:
        return self._module.error(op, f"'{op.name}' op {message}")

    # Regions and blocks

    def _check_regions(self, owner: Operation) -> None:
        outer = self._visible, self._symbols
        if owner.name in ISOLATED:
            self._visible = set()
        if owner.name == "builtin.module":
            self._symbols = self._symbol_table(owner)
        self._ancestors.append(owner)
        for region in owner.regions:
            if len(region.blocks) > 1:
                self._check_branching_region(region)
            elif region.blocks:
                values = self._check_block(region.blocks[0], region, _is_ordered(owner))
                self._visible.difference_update(values)
        self._ancestors.pop()
        self._visible, self._symbols = outer

    def _check_branching_region(self, region: Region) -> None:
        blocks = region.blocks
        for block in blocks:
            self._check_terminated(block, region)
        tree = dominator_tree([block.operations[-1].successors for block in blocks])
        # A block to enter, or the values of a block to leave.
        steps: list[int | list[Value]] = [0]
        while steps:
            step = steps.pop()
            if isinstance(step, int):
                steps.append(self._check_block(blocks[step], region, ordered=True))
                steps += reversed(tree[step])
            else:
                self._visible.difference_update(step)
        if len(tree) < len(blocks):
            # As in MLIR, a block that cannot be reached may use any value of its region.
            values = [value for block in blocks for value in _values_of(block)]
            self._visible.update(values)
            for index, block in enumerate(blocks):
                if index not in tree:
                    self._check_block(block, region, ordered=True)
            self._visible.difference_update(values)

    def _check_block(self, block: Block, region: Region, ordered: bool) -> list[Value]:
        """Check the block's ops. Return its values, which are left visible."""
        if len(region.blocks) == 1 and ordered:
            self._check_terminated(block, region)
        visible, plain_names = self._visible, self._plain_names
        values = list(block.arguments)
        visible.update(values if ordered else _values_of(block))
        for op in block.operations:
            if not visible.issuperset(op.operands):
                raise self._bad_use(op)
            if op.name not in plain_names or op.regions or op.successors:
                self._check_op(op, block, region)
                if op.regions:
                    self._check_regions(op)
            visible.update(op.results)
            values += op.results
        self._defined += values
        return values

    def _check_terminated(self, block: Block, region: Region) -> None:
        if not block.operations:
            raise self._error(
                self._ancestors[-1], "has an empty block: expect at least a terminator"
            )
        last = block.operations[-1]
        if last.successors:
            self._check_successors(last, region)
        elif last.name not in TERMINATORS and last.name.startswith(("tf.", *_KNOWN_DIALECTS)):
            raise self._module.error(last, f"block with no terminator, has '{last.name}' last")

    def _check_successors(self, op: Operation, region: Region) -> None:
        for successor in op.successors:
            if not 0 <= successor < len(region.blocks):
                raise self._error(op, "branches to a block that is not in its region")
            if successor == 0:
                raise self._error(
                    op, "branches to the entry block, which may not have predecessors"
                )

    # Ops

    def _check_op(self, op: Operation, block: Block, region: Region) -> None:
        if (op.successors or op.name in TERMINATORS) and op is not block.operations[-1]:
            raise self._error(op, "must be the last operation in the parent block")
        self._check_successors(op, region)
        if op.name in CHECKS:
            self._check_structure(op, region)
        elif op.name.startswith(_CLOSED_DIALECTS):
            dialect = op.name.partition(".")[0]
            raise self._module.error(
                op,
                f"unregistered operation '{op.name}' found in dialect ('{dialect}') "
                "that does not allow unknown operations",
            )
        else:
            self._plain_names.add(op.name)

    def _check_structure(self, op: Operation, region: Region | None = None) -> None:
        try:
            CHECKS[op.name](op, self._ancestors[-1] if self._ancestors else op)
            if op.name == "func.call":
                check_call(op, self._symbols.get(as_symbol(op.attributes["callee"]) or ""))
            elif op.name in FUNCTION_ATTRIBUTES:
                check_functions(op, self._symbols)
            elif region and op.name in ("cf.br", "cf.cond_br"):
                check_branch(op, region)
        except Malformed as problem:
            raise self._error(op, str(problem)) from None

    def _symbol_table(self, owner: Operation) -> dict[str, Operation]:
        symbols: dict[str, Operation] = {}
        for op in owner.body.operations:
            name = as_string(op.attributes.get("sym_name"))
            if name in symbols:
                place = self._module.locate(symbols[name])
                note = Diagnostic(place, "see existing symbol definition here", "note")
                error = self._module.diagnose(op, f"redefinition of symbol named '{name}'")
                raise EqsatError([error._replace(notes=(note,))])
            if name is not None:
                symbols[name] = op
        return symbols

    # Explaining a failure, which may be slow

    def _bad_use(self, op: Operation) -> EqsatError:
        index = next(i for i, value in enumerate(op.operands) if value not in self._visible)
        value = op.operands[index]
        isolated = next(each for each in reversed(self._ancestors) if each.name in ISOLATED)
        definer = next((each for each, own in self._definitions() if own is value), None)
        if definer is None:
            return self._error(op, f"operand #{index} is not defined anywhere in the module")
        is_inside = any(value in _values_of(b) for each in isolated.walk() for b in each.blocks)
        if is_inside:
            message = f"operand #{index} does not dominate this use"
        else:
            message = f"'{op.name}' op using value defined outside the region"
        note = Diagnostic(self._module.locate(definer), "operand defined here", "note")
        return EqsatError([self._module.diagnose(op, message)._replace(notes=(note,))])

    def _double_definition(self) -> EqsatError:
        seen = set()
        culprit = self._module.op
        for op, value in self._definitions():
            if value in seen:
                culprit = op
                break
            seen.add(value)
        return self._error(culprit, "defines a value that is already defined")

    def _definitions(self) -> Iterable[tuple[Operation, Value]]:
        for op in self._module.op.walk():
            yield from ((op, value) for block in op.blocks for value in block.arguments)
            yield from ((op, value) for value in op.results)


def _values_of(block: Block) -> list[Value]:
    return [*block.arguments, *(value for op in block.operations for value in op.results)]


def _is_ordered(owner: Operation) -> bool:
    """Whether the op's single blocks need a terminator, and each definition before its uses.

    MLIR asks for neither in a module, nor in an op that it has no definition of.
    """
    if owner.name == "builtin.module":
        return False
    return owner.name in CHECKS or owner.name.startswith(_KNOWN_DIALECTS)
