"""Claims about single elements, put to z3: integers wrap, and floats are IEEE 754's or reals."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Hashable, Mapping
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from eqsat.semantics import tensors
from eqsat.semantics.symbolic.cases import FLOATS, NUMBERS, SIGNED, OutOfWork, Solver
from eqsat.semantics.symbolic.elements import LITERAL, Scalar

VARIABLE, SAME, IN_FOLD, IMPLIES = "variable", "same", "same in a fold", "implies"
"""`SAME` compares bits, but takes all NaNs for one. Over the reals it claims that only where its
first operand has a value, and `IN_FOLD` claims it everywhere."""

_STEPS = 12_000_000
_FORMATS = {"f16": (5, 11), "bf16": (8, 8), "f32": (8, 24), "f64": (11, 53)}

# Each op is a formula on its operands `a`, `b` and `c`. `[Op x y]` is another op on the same
# type, and `#1` a number of that type. `[?name x]` is a function of which nothing is known.
_ANY = {
    "If": "(ite a b c)",
    "NotEqual": "(not [Equal a b])",
    "Equal": "(= a b)",
    "Greater": "[Less b a]",
    "GreaterEqual": "[LessEqual b a]",
    "Maximum": "(ite [Less a b] b a)",
    "Minimum": "(ite [Less a b] a b)",
    "Relu": "[Maximum a #0]",
    "Relu6": "[Minimum [Relu a] #6]",
    "Square": "[Mul a a]",
    "SquaredDifference": "[Square [Sub a b]]",
    "Product": "[Mul a b]",
    "IsZeroDivisor": "false",
    "IsNegativeExponent": "false",
}
_BOOLEAN = {"LogicalAnd": "(and a b)", "LogicalOr": "(or a b)", "LogicalNot": "(not a)"}
_INTEGER = {
    "AddV2": "(bvadd a b)",
    "Sub": "(bvsub a b)",
    "Mul": "(bvmul a b)",
    "Neg": "(bvneg a)",
    "Abs": "(ite [Less a #0] (bvneg a) a)",
    "Sign": "(ite [Less a #0] #-1 (ite (= a #0) #0 #1))",
    "Round": "a",
    "BitwiseAnd": "(bvand a b)",
    "BitwiseOr": "(bvor a b)",
    "BitwiseXor": "(bvxor a b)",
    "Invert": "(bvnot a)",
    "TruncateDiv": "[Div a b]",
    "LeftShift": "(bvshl a [Shift b])",
    "Shift": "[Minimum [Maximum a #0] #top]",
    "Pow": "(ite (= b #0) #1 (ite (= b #1) a (ite (= b #2) [Square a] [?Pow a b])))",
    "IsZeroDivisor": "(= a #0)",
    "IsNegativeExponent": "[Less a #0]",
}
_SIGNED = {
    "Less": "(bvslt a b)",
    "LessEqual": "(bvsle a b)",
    "Div": "(bvsdiv a b)",
    "Mod": "(bvsrem a b)",
    "FloorMod": "(bvsmod a b)",
    "FloorDiv": "(ite (= [Mod a b] [FloorMod a b]) [Div a b] (bvsub [Div a b] #1))",
    "RightShift": "(bvashr a [Shift b])",
}
_UNSIGNED = {
    "Less": "(bvult a b)",
    "LessEqual": "(bvule a b)",
    **dict.fromkeys(["Div", "FloorDiv"], "(bvudiv a b)"),
    **dict.fromkeys(["Mod", "FloorMod"], "(bvurem a b)"),
    "RightShift": "(bvlshr a [Shift b])",
}
_FRACTIONAL = {
    "Div": "[RealDiv a b]",
    "Reciprocal": "[RealDiv #1 a]",
    "DivNoNan": "(ite [Equal b #0] #0 [RealDiv a b])",
    "MulNoNan": "(ite [Equal b #0] #0 [Mul a b])",
    "FloorDiv": "[Floor [RealDiv a b]]",
    "LeakyRelu": "(ite [Less #0 a] a [Mul a b])",
    "Sign": "(ite [Less a #0] #-1 (ite [Less #0 a] #1 (ite [Equal a #0] #0 a)))",
    "Pow": "(ite [Equal b #0] #1 (ite [Equal b #1] a [Power a b]))",
}
_IEEE = {
    "AddV2": "(fp.add RNE a b)",
    "Sub": "[AddV2 a (fp.neg b)]",
    "Mul": "(fp.mul RNE a b)",
    "RealDiv": "(fp.div RNE a b)",
    "Sqrt": "(fp.sqrt RNE a)",
    "Neg": "(fp.neg a)",
    "Abs": "(fp.abs a)",
    "Floor": "(fp.roundToIntegral RTN a)",
    "Ceil": "(fp.roundToIntegral RTP a)",
    "Round": "(fp.roundToIntegral RNE a)",
    "Equal": "(fp.eq a b)",
    "Less": "(fp.lt a b)",
    "LessEqual": "(fp.leq a b)",
    "IsNan": "(fp.isNaN a)",
    "IsInf": "(fp.isInfinite a)",
    "IsFinite": "(not (or (fp.isNaN a) (fp.isInfinite a)))",
    "Maximum": "(ite (or (fp.isNaN a) (fp.gt a b) (and (fp.isPositive a) (fp.isNegative b))) a b)",
    "Minimum": "(ite (or (fp.isNaN a) (fp.lt a b) (and (fp.isNegative a) (fp.isPositive b))) a b)",
    "Product": "(ite [Before a b] [?Product a b] [?Product b a])",
    "Before": "(or (fp.isNaN b) (fp.lt a b) (and (fp.isNegative a) (fp.isPositive b)))",
    **{name: f"(fp.abs [?{name} a])" for name in ("Exp", "Sigmoid", "Softplus")},
}
_ABSTRACT = {
    "AddV2": "(ite [Before a b] [?Add a b] [?Add b a])",
    "Mul": "[Signed a b [Unsigned (fp.abs a) (fp.abs b)]]",
    "Unsigned": "(ite [Before a b] [?Mul a b] [?Mul b a])",
    "RealDiv": "[Signed a b [?Div (fp.abs a) (fp.abs b)]]",
    "Signed": "(ite (or (fp.isNaN a) (fp.isNaN b)) #nan"
    " (ite (= (fp.isNegative a) (fp.isNegative b)) (fp.abs c) (fp.neg (fp.abs c))))",
    "Sqrt": "[?Sqrt a]",
}
"""Less than IEEE 754 says, and far quicker: the order of operands, and the sign of a product."""
_REAL = {
    "AddV2": "(+ a b)",
    "Sub": "(- a b)",
    "Mul": "(* a b)",
    "RealDiv": "(* a [?Inverse b])",
    "Neg": "(- a)",
    "Abs": "(ite (< a #0) (- a) a)",
    "Less": "(< a b)",
    "LessEqual": "(<= a b)",
    "Floor": "(to_real (to_int a))",
    "Ceil": "(- [Floor (- a)])",
    "Rsqrt": "[Reciprocal [Sqrt a]]",
    "Expm1": "(- [Exp a] #1)",
    "Log1p": "[Log (+ a #1)]",
    "Sigmoid": "[Reciprocal (+ #1 [Exp (- a)])]",
    "Softplus": "[Log1p [Exp a]]",
    "Tanh": "[RealDiv (- [Exp (* #2 a)] #1) (+ [Exp (* #2 a)] #1)]",
    "Elu": "(ite (< a #0) [Expm1 a] a)",
    "Power": "(ite (= b #2) (* a a) (ite (= b #3) (* a a a) (ite (= b #-1) [Reciprocal a]"
    " (ite (= b #0.5) [Sqrt a] (ite (= b #-0.5) [Rsqrt a] [?Pow a b])))))",
    **dict.fromkeys(["Cos", "Cosh"], "[?name [Abs a]]"),
    **dict.fromkeys(["Sin", "Sinh", "Tan", "Erf", "Asin", "Atan"], "(* [Sign a] [?name [Abs a]])"),
}
_FACTS = {
    "Inverse": "(=> (not (= a #0)) (= (* a b) #1))",
    "Sqrt": "(=> (>= a #0) (and (>= b #0) (= (* b b) a)))",
    "Exp": "(and (> b #0) (= (< a #0) (< b #1)) (= (= a #0) (= b #1)))",
    "Log": "(=> (> a #0) (= [Exp b] a))",
}
"""What holds of a real function's operand `a` and its result `b`."""
_DOMAINS = {
    **dict.fromkeys(["Div", "RealDiv"], "(not (= b #0))"),
    **dict.fromkeys(["Log", "Rsqrt"], "(> a #0)"),
    "Log1p": "(> a #-1)",
    "Reciprocal": "(not (= a #0))",
    "Sqrt": "(>= a #0)",
}

_HELPERS = "If Product IsZeroDivisor IsNegativeExponent Shift Before Power Inverse"
_UNSPOKEN = ("Product", "Inverse", "infinity")
"""Functions that stand for no op of a user's rule."""
KNOWN = frozenset(
    {*_ANY, *_BOOLEAN, *_INTEGER, *_SIGNED, *_FRACTIONAL, *_IEEE, *_REAL, *_FACTS}
).difference(_HELPERS.split())
"""TensorFlow's ops that some type gives a meaning."""


class Answer(NamedTuple):
    """Why a claim is not proved."""

    types: Mapping[str, str]
    values: Mapping[Hashable, object] = {}
    """Where z3 thinks it false, by the labels of the variables."""
    unknown: tuple[str, ...] = ()
    """The ops that were left free."""
    gave_up: bool = False


def disprove(solver: Solver, claim: Scalar, types: Mapping[str, str], reals: bool) -> Answer | None:
    """None if the claim holds for every value of its variables, with these element types."""
    answer = None
    is_rounded = not reals and not FLOATS.isdisjoint(types.values())
    for is_abstract in [True] * is_rounded + [False]:
        script = _Script(types, reals, is_abstract)
        goal = script.term(claim)
        if answer is not None and script.is_like(answer[1]):
            break
        answer = script.ask(solver, claim, goal), script
        if answer[0] is None:
            return None
    return answer and answer[0]


class _Script:
    def __init__(self, types: Mapping[str, str], reals: bool, is_abstract: bool) -> None:
        self._types, self._reals, self._is_abstract = types, reals, is_abstract
        self._lines: list[str] = []
        self._names: dict[Hashable, str] = {}
        self._variables: dict[Hashable, tuple[str, str]] = {}
        self._literals: set[str] = set()
        self._calls: dict[Hashable, list[tuple[list[str], str]]] = {}
        self._unknown: dict[str, None] = {}

    def is_like(self, other: _Script) -> bool:
        return self._lines == other._lines

    def ask(self, solver: Solver, claim: Scalar, goal: str) -> Answer | None:
        domain = self._domain(claim.operands[0]) if self._reals and claim.op == SAME else []
        self._lines += [f"(assert {each})" for each in (*domain, *self._laws_of_exp())]
        setup = f"(reset)(set-option :reproducible-resource-limit {_STEPS}){''.join(self._lines)}"
        is_real = self._reals and not FLOATS.isdisjoint(self._types.values())
        tactic = "default" if is_real else "qffpbv" if "FloatingPoint" in setup else "qfbv"
        expand = "(using-params simplify :som true :flat true :bv_sort_ac true)"
        check = f"(check-sat-using (then simplify solve-eqs {expand} {tactic}))"
        try:
            found = solver.run(f"{setup}(assert (not {goal})){check}")
            if found == "unsat" and (not domain or solver.run(setup + check) == "sat"):
                return None
        except OutOfWork:
            found = "unknown"
        known = self._variables.items() if found == "sat" else ()
        values = {label: self._value(solver, *each) for label, each in known}
        return Answer(self._types, values, tuple(self._unknown), found == "unknown")

    def term(self, term: Scalar) -> str:
        if term not in self._names:
            type = self._types[term.element]
            operands = [self.term(each) for each in term.operands]
            given = [self._types[each.element] for each in term.operands]
            if term.op == VARIABLE:
                text = self._fresh(type)
                self._variables[term.label] = text, type
            elif term.op == LITERAL:
                text = self._literal(str(term.label), type)
            elif term.op in (SAME, IN_FOLD, IMPLIES):
                text = f"({'=>' if term.op == IMPLIES else '='} {' '.join(operands)})"
            elif term.op == "Cast":
                text = self._cast(term.label, operands[0], given[0], type)
            elif term.op in self._table(given[-1]) or term.op in _FACTS:
                text = self._apply(term.op, operands, given[-1])
            else:
                text = self._free((term.op, term.label, *given), operands, type)
            self._names[term] = self._named(text, type)
            if term.op == LITERAL:
                self._literals.add(self._names[term])
        return self._names[term]

    def _is_real(self, type: str) -> bool:
        return self._reals and type in FLOATS

    def _sort(self, type: str) -> str:
        if type in FLOATS:
            return "Real" if self._reals else "(_ FloatingPoint {} {})".format(*_FORMATS[type])
        return "Bool" if type == "i1" else f"(_ BitVec {_width(type)})"

    def _table(self, type: str) -> Mapping[str, str]:
        if type in FLOATS:
            return _ANY | _FRACTIONAL | (_REAL if self._reals else _IEEE)
        if type == "i1" or type not in NUMBERS:
            return {name: _ANY[name] for name in ("If", "Equal", "NotEqual")} | _BOOLEAN
        return _ANY | _INTEGER | (_SIGNED if type in SIGNED else _UNSIGNED)

    def _fresh(self, type: str) -> str:
        name = f"x{len(self._lines)}"
        self._lines.append(f"(declare-const {name} {self._sort(type)})")
        return name

    def _named(self, text: str, type: str) -> str:
        if text not in self._names and text[0] == "(":
            self._names[text] = name = f"x{len(self._lines)}"
            self._lines.append(f"(define-fun {name} () {self._sort(type)} {text})")
        return self._names.get(text, text)

    def _literal(self, text: str, type: str) -> str:
        if type == "i1":
            return "true" if float(text) else "false"
        if type not in FLOATS:
            width = _width(type)
            named = {"top": width - 1, "lowest": (type in SIGNED) << width - 1}
            return f"(_ bv{int(Fraction(named.get(text, text))) % (1 << width)} {width})"
        number = -math.inf if text == "lowest" else float(text)
        if self._reals and not math.isfinite(number):
            return self._free(("infinity", number), [], type)
        if self._reals:
            top, bottom = Fraction(text).as_integer_ratio()
            return f"(/ {top}.0 {bottom}.0)" if top >= 0 else f"(- (/ {-top}.0 {bottom}.0))"
        with np.errstate(all="ignore"):
            bits = int(tensors.convert(number, type).astype(np.float64).view(np.uint64))
        return "((_ to_fp {} {}) RNE ((_ to_fp 11 53) (_ bv{} 64)))".format(*_FORMATS[type], bits)

    def _apply(self, op: str, operands: list[str], type: str) -> str:
        is_abstract = self._is_abstract and type in FLOATS and self._literals.isdisjoint(operands)
        formula = (is_abstract and _ABSTRACT.get(op)) or self._table(type).get(op, "[?name a b]")
        return self._filled(formula.replace("?name", f"?{op}"), operands, type)

    def _filled(self, formula: str, operands: list[str], type: str) -> str:
        values = dict(zip("abc", operands, strict=False))
        stack: list[list[str]] = [[]]
        for token in re.findall(r"[][()]|[^][()\s]+", formula):
            if token in "([":
                stack.append([])
            elif token in ")]":
                name, *parts = stack.pop()
                if token == ")":
                    stack[-1].append(f"({name} {' '.join(parts)})")
                elif name[0] == "?":
                    stack[-1].append(self._function(name[1:], parts, type))
                else:
                    stack[-1].append(self._apply(name, parts, type))
            elif token[0] == "#":
                stack[-1].append(self._literal(token[1:], type))
                self._literals.add(stack[-1][-1])
            elif token in values or token not in "abc":
                stack[-1].append(values.get(token, token))
        return stack[0][0]

    def _function(self, name: str, operands: list[str], type: str) -> str:
        count = len(self._lines)
        result = self._free((name,), operands, type)
        if self._is_real(type) and name in _FACTS and len(self._lines) > count:
            self._lines.append(f"(assert {self._filled(_FACTS[name], [*operands, result], type)})")
        return result

    def _free(self, key: tuple[Hashable, ...], operands: list[str], type: str) -> str:
        """A new variable, which equals that of each call with equal operands."""
        calls = self._calls.setdefault((*key, "" if self._is_real(type) else type), [])
        if (op := str(key[0]).replace("Power", "Pow")) not in _UNSPOKEN:
            self._unknown[f"tf.{op}" if op.isalnum() else op] = None
        for others, result in calls:
            if others == operands:
                return result
        name = self._fresh(type)
        for others, result in calls:
            same = " ".join([f"(= {x} {y})" for x, y in zip(operands, others, strict=True)])
            self._lines.append(f"(assert (=> (and {same}) (= {name} {result})))")
        calls.append((operands, name))
        return name

    def _laws_of_exp(self) -> list[str]:
        calls = self._calls.get(("Exp", ""), [])
        laws = [
            f"(= (< {a} {b}) (< {x} {y}))"
            for ([a], x), ([b], y) in itertools.permutations(calls, 2)
        ]
        for ([a], x), ([b], y) in itertools.combinations_with_replacement(calls, 2):
            for [c], z in [*calls, (["0.0"], "1.0")]:
                laws.append(f"(=> (= (+ {a} {b}) {c}) (= (* {x} {y}) {z}))")
        return laws

    def _domain(self, term: Scalar) -> list[str]:
        """Where a real term has a value. What a condition guards is not assumed to have one."""
        parts = term.operands[:1] if term.op in ("If", "MulNoNan", "DivNoNan") else term.operands
        found = [each for part in parts if term.op[-5:] != "NoNan" for each in self._domain(part)]
        if term.op in _DOMAINS and self._is_real(type := self._types[term.element]):
            found.append(self._filled(_DOMAINS[term.op], [*map(self.term, parts)], type))
        return found

    def _cast(self, truncates: Hashable, x: str, source: str, target: str) -> str:
        if source == target or (self._is_real(source) and self._is_real(target)):
            return x
        if source == "i1":
            return self._filled("(ite a #1 #0)", [x], target)
        if target == "i1":
            return self._filled("[NotEqual a #0]", [x], source)
        if FLOATS.isdisjoint((source, target)):
            extend = "sign_extend" if source in SIGNED else "zero_extend"
            return f"((_ extract {_width(target) - 1} 0) ((_ {extend} 64) {x}))"
        is_twice_rounded = target == "bf16" and source not in ("f16", "f32", "i8", "ui8")
        is_cut = truncates is not False and source in FLOATS and _width(target) <= _width(source)
        is_cut &= (source, target) != ("bf16", "f32")
        if self._reals or target not in FLOATS or is_cut or is_twice_rounded:
            return self._free(("Cast", source, truncates), [x], target)
        convert = "to_fp" if source in FLOATS | SIGNED else "to_fp_unsigned"
        return "((_ {} {} {}) RNE {})".format(convert, *_FORMATS[target], x)

    def _value(self, solver: Solver, name: str, type: str) -> object:
        if type in FLOATS and not self._reals:
            if solver.run(f"(eval (fp.isNaN {name}) :completion true)") == "true":
                return math.nan
            name = f"(fp.to_ieee_bv ((_ to_fp 11 53) RNE {name}))"
        text = solver.run(f"(eval {name} :completion true)")
        if text.startswith("#x"):
            bits = np.uint64(int(text[2:], 16))
            return bits.view(np.float64) if type in FLOATS else bits
        top, bottom, *_ = [*map(float, re.findall(r"\d+\.\d+", text)), 1.0, 1.0]
        return text == "true" if type == "i1" else top / bottom * (-1 if "-" in text else 1)


def _width(type: str) -> int:
    return 8 * tensors.dtype_of(type).itemsize
