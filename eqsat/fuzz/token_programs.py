"""Device programs with transfers, mhlo control flow and calls."""

from __future__ import annotations

from collections.abc import Sequence

from eqsat.fuzz.builder import MAX_DEPTH, Builder, Dice, function, returned_types, types_of
from eqsat.fuzz.statements import BOOLEAN, FLOAT, INTEGER, shape_of
from eqsat.ir.attributes import as_string, quote
from eqsat.ir.core import Block, Module, Operation, Syntax, Value
from eqsat.ir.types import TOKEN, tuple_type

_TYPES = (FLOAT, FLOAT, INTEGER, "tensor<2x4xf32>", "tensor<0xi64>", "tensor<4xbf16>")


def token_program(header: bytes, steps: Sequence[bytes], *, syntax: Syntax) -> Module:
    builder = _Tokens(steps, syntax == 2020)
    builder.run(len(steps))
    return builder.finish(builder.some(Dice(header)), {}, syntax)


def token_graph(header: bytes, steps: Sequence[bytes]) -> Module:
    builder = _Graph(steps)
    builder.add("mhlo.create_token", (), [TOKEN])
    builder.run(len(steps))
    tokens = builder.visible(TOKEN.__eq__)[: Dice(header).below(3)]
    return builder.finish([*builder.visible(FLOAT.__eq__)[:2], *tokens], {}, 2024)


class _Graph(Builder):
    """Transfers that have tokens already, joined in any way by `mhlo.after_all`."""

    def step(self, dice: Dice) -> None:
        kind = dice.pick(["send", "recv", "after_all", "after_all", "after_all", "create_token"])
        count = {"after_all": dice.pick([2, 1, 3, 2, 0]), "create_token": 0}.get(kind, 1)
        operands = [dice.pick(self.visible(TOKEN.__eq__)[:4]) for _ in range(count)]
        if kind == "send":
            operands.insert(0, self.need(dice, FLOAT))
            self.add("mhlo.send", operands, [TOKEN], self._channel("dtoh", 2))
        elif kind == "recv":
            self.add("mhlo.recv", operands, [FLOAT, TOKEN], self._channel("htod", 3))
        else:
            self.add(f"mhlo.{kind}", operands, [TOKEN])

    def _channel(self, direction: str, type: int) -> dict[str, str]:
        handle = len(self.scopes[0].operations)
        name = quote(f"key{handle}_{direction}_0")
        return {
            "channel_handle": f"#mhlo.channel_handle<handle = {handle}, type = {type}>",
            "is_host_transfer": "true",
            "mhlo.frontend_attributes": f"{{_xla_host_transfer_rendezvous = {name}}}",
        }


class _Tokens(Builder):
    def __init__(self, steps: Sequence[bytes], has_tuples: bool) -> None:
        super().__init__(steps)
        self._has_tuples = has_tuples
        self._keys = 0

    def step(self, dice: Dice) -> None:
        weights = {self._send: 3, self._receive: 3, self._host_compute: 5, self._compute: 4}
        weights |= {self._branch: 2, self._loop: 2, self._call: 2, self._call_again: 1}
        dice.weighted(weights)(dice)

    def some(self, dice: Dice, counts: Sequence[int] = (1, 0, 2, 3)) -> list[Value]:
        return [self._value(dice) for _ in range(dice.pick(counts))]

    def _value(self, dice: Dice) -> Value:
        return self.choose(dice, _TYPES.__contains__, dice.pick(_TYPES))

    def _key(self) -> str:
        self._keys += 1
        return quote(f"key{self._keys}")

    def _length(self, dice: Dice) -> int:
        return dice.pick([1, 2, 0, 3]) if self.depth < MAX_DEPTH else 0

    def _send(self, dice: Dice) -> None:
        self.add("tf.XlaSendToHost", [self._value(dice)], (), {"key": self._key()})

    def _receive(self, dice: Dice) -> None:
        type = dice.pick([*_TYPES, BOOLEAN])
        shape = f"#tf_type.shape<{'x'.join(map(str, shape_of(Value(type)) or ()))}>"
        self.add("tf.XlaRecvFromHost", (), [type], {"key": self._key(), "shape": shape})

    def _host_compute(self, dice: Dice) -> None:
        results = [dice.pick(_TYPES) for _ in range(dice.below(4))]
        attributes = {"send_key": self._key(), "recv_key": self._key()}
        if self._has_tuples:
            attributes["tpu_core"] = f"{dice.pick([0, 1, 300])} : i64"
        else:
            manual = str(dice.chance(0.1)).lower()
            attributes |= {"host_mlir_module": '""', "manual_sharding": manual}
        self.add("tf._XlaHostComputeMlir", self.some(dice), results, attributes)

    def _compute(self, dice: Dice) -> None:
        value = self._value(dice)
        name = dice.pick(["mhlo.subtract", "mhlo.multiply"])
        self.add(name, [value, self.need(dice, value.type)], [value.type])

    def _pack(self, values: list[Value], as_tuple: bool) -> list[Value]:
        """In 2020, control flow takes and returns one value, which may be a tuple."""
        if not self._has_tuples or (len(values) == 1 and not as_tuple):
            return values
        return self.add("mhlo.tuple", values, [tuple_type(types_of(values))])

    def _unpack(self, packed: list[Value], types: Sequence[str]) -> list[Value]:
        if types_of(packed) == types:
            return packed
        return [
            self.add("mhlo.get_tuple_element", packed, [type], {"index": f"{index} : i32"})[0]
            for index, type in enumerate(types)
        ]

    def _reuse(self, dice: Dice, packed: list[Value]) -> list[Value]:
        """Now and then any value of the same type, such as a tuple that is an argument."""
        return [self.need(dice, value.type) if dice.chance(0.3) else value for value in packed]

    def _branch(self, dice: Dice) -> None:
        lengths, as_tuple = [self._length(dice), self._length(dice)], dice.chance(0.4)
        operands = [self.need(dice, BOOLEAN)]
        blocks: list[Block] = []
        types: list[str] = []
        given: list[Value] = []
        packed: list[Value] = []
        for length in lengths:
            if self._has_tuples and (not blocks or dice.chance(0.5)):
                given = self.some(dice, (1, 2))
                packed = self._reuse(dice, self._pack(given, as_tuple))
            operands += packed
            with self.scope(types_of(packed)) as scope:
                self._unpack(scope.arguments, types_of(given))
                self.run_nested(length)
                found = [self.need(dice, type) for type in types] if blocks else self.some(dice)
                types = types_of(found)
                self.add("mhlo.return", self._reuse(dice, self._pack(found, as_tuple)))
            blocks.append(scope.block)
        self._unpack(self.add("mhlo.if", operands, returned_types(blocks[0]), {}, blocks), types)

    def _loop(self, dice: Dice) -> None:
        in_body, in_condition = self._length(dice), self._length(dice) * dice.below(2)
        as_tuple, carried = dice.chance(0.4), self.some(dice, (1, 2, 3))
        types = types_of(carried)
        packed = self._reuse(dice, self._pack(carried, as_tuple))
        with self.scope(types_of(packed)) as condition:
            first = self._unpack(condition.arguments, types)[0]
            self.run_nested(in_condition)
            self.add("mhlo.return", self.add("tf.ToBool", [first], [BOOLEAN]))
        with self.scope(types_of(packed)) as body:
            self._unpack(body.arguments, types)
            self.run_nested(in_body)
            found = [self.need(dice, type) for type in types]
            self.add("mhlo.return", self._reuse(dice, self._pack(found, as_tuple)))
        blocks = [condition.block, body.block]
        self._unpack(self.add("mhlo.while", packed, types_of(packed), {}, blocks), types)

    def _call(self, dice: Dice) -> None:
        visibility = {} if dice.chance(0.4) else {"sym_visibility": '"private"'}
        with self.scope(isolated=True) as body:
            self.run_nested(self._length(dice))
            self.add("func.return", self.some(dice))
        self.functions.append(function(f"callee{len(self.functions)}", body.block, visibility))
        if not dice.chance(0.1):
            self._call_with(self.functions[-1], list(body.captured))

    def _call_again(self, dice: Dice) -> None:
        if self.functions:
            callee = dice.pick(self.functions)
            self._call_with(callee, [self.need(dice, v.type) for v in callee.body.arguments])

    def _call_with(self, callee: Operation, operands: list[Value]) -> None:
        symbol = {"callee": f"@{as_string(callee.attributes['sym_name'])}"}
        self.add("func.call", operands, returned_types(callee.body), symbol)
