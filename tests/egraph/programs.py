"""Small modules from formulas, such as `Sum(Neg(x_2x3), [0], keep_dims=True)`.

A leaf is a name, its sizes with `N` for `?`, and an element type if that is not f32: `k_`,
`x_Nx3`, `n_2x3_i32`. An op's result has the type that the op table infers.
"""

import re

import eqsat
from eqsat.egraph.value_nodes import integers_text, splat_text
from eqsat.ir.attributes import dictionary
from eqsat.ir.types import as_tuple, element_type
from eqsat.ops.attributes import attribute_type, write_attribute
from eqsat.ops.forms import operand_roles
from eqsat.ops.inference import result_type
from eqsat.ops.table import built_in


class _Function(dict):
    def __init__(self):
        self.lines, self.arguments = [], []

    def __missing__(self, word):
        if word[0].isupper():
            return lambda *operands, **named: self.op(f"tf.{word}", operands, **named)
        _, sizes, element = [*word.split("_"), "f32"][:3]
        self[word] = f"%{word}", f"tensor<{sizes.replace('N', '?')}{'x' * bool(sizes)}{element}>"
        self.arguments.append(": ".join(self[word]))
        return self[word]

    def emit(self, name, operands, attributes, type):
        parts = as_tuple(type) or [type]
        names = [f"%v{len(self.lines)}_{i}" for i in range(len(parts))]
        taken, types = (", ".join(each[i] for each in operands) for i in (0, 1))
        signature = f"({types}) -> ({', '.join(parts)})"
        self.lines.append(f'{", ".join(names)} = "{name}"({taken}) {attributes} : {signature}')
        return list(zip(names, parts, strict=True)) if parts[1:] else (names[0], type)

    def op(self, name, operands, element=None, results=None, **named):
        info, values, constants = built_in(name), list(operands), {}
        for at, role in enumerate(operand_roles(info.signature, len(operands))):
            if isinstance(given := operands[at], tuple):
                continue
            if role == "T":
                like = next(each for each in operands if isinstance(each, tuple))
                type = f"tensor<{element_type(like[1])}>"
                values[at] = self.emit("tf.Const", [], splat_text(given, type), type)
                continue
            constants[at] = [int(n) for n in re.findall(r"-?\d+", str(given))]
            sizes = f"{len(given)}x{'2x' * (role == 'm')}" if isinstance(given, list) else ""
            type = f"tensor<{sizes}i32>"
            values[at] = self.emit("tf.Const", [], integers_text(constants[at], type), type)
        texts = {key: write_attribute(attribute_type(name, key), named[key]) for key in named}
        type = result_type(info, texts, [x[1] for x in values], constants, element, results)
        assert type is not None, (name, values)
        return self.emit(name, values, dictionary(texts), type)


def program(formulas):
    """A function that returns each of the formulas, which commas separate."""
    function = _Function()
    results = eval(f"[{formulas}]", {"__builtins__": {}}, function)
    names, types = (", ".join(each[i] for each in results) for i in (0, 1))
    header = f"func.func @main({', '.join(function.arguments)}) -> ({types}) {{"
    return eqsat.parse("\n".join([header, *function.lines, f"return {names} : {types}", "}"]))


def ops_of(module):
    """The names of the ops that compute something."""
    names = [op.name for op in module.op.walk() if op.name.startswith("tf.")]
    return [name[3:] for name in names if name != "tf.Const"]
