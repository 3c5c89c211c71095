"""JAX programs with callbacks in nested control flow, as Python text that jax_judge.py runs.

Every variable is a float32 that holds a small whole number, so that arithmetic is exact. `pure`,
`io`, `debug` and `show` are the judge's callbacks, and `jit` is the one on trial.
"""

from itertools import count
from typing import NamedTuple

from hypothesis import strategies as st

DEPTH = 3
OPERANDS = [
    *["{}"] * 10,
    "jnp.int32({})",
    "jnp.uint8({})",
    "jnp.bfloat16({})",
    "jnp.float16({})",
    "{} > 7",
    "{} / 7",
    "{} * 1j",
    "{} + jnp.arange(3)",
    "jnp.full((2, 2), {}, jnp.int16)",
    "jnp.full((0, 2), {})",
    "dict(a={0}, b=[{0} > 3, None])",
    "3",
    "np.float32(2.5)",
    "np.arange(2)",
]
WIDE = "{} + jnp.arange(80_000)"
"""Three rows of it fill a loop's buffers."""
RESULTS = [*["f32"] * 4, "i32", "bool", "bf16", "vector", "empty", "tree"]
ARITHMETIC = [
    "mod({} + {})",
    "mod({} - {} + 22)",
    "mod({} * sign({}) + 20)",
    "jnp.where({} > 8, {}, 2.0)",
]
FIELDS = ["{}", "{}", "{}", "{!r}", "{!s:>9}"]
NUMBER_FIELDS = ["{:.2f}", "{:8.1e}", "{:+}"]
WHOLE = {
    "jit(f)": (),
    "jax.jit(lambda x, y: jit(f)(x, y)[0] + jit(f)(y, x)[1])": (),
    "jax.value_and_grad(lambda x, y: jit(f)(x, y)[0], (0, 1))": ("grad",),
    "jit(jax.grad(lambda x, y: sum(f(x, y))))": ("grad",),
    "jax.jit(jax.grad(lambda x, y: sum(jax.checkpoint(jit(f))(x, y))))": ("grad", "remat"),
    "lambda x, y: jax.jvp(jit(f), (x, y), (y, x))": ("grad",),
    "lambda x, y: jax.vmap(jit(f), (0, None))(x + jnp.arange(3), y)": ("vmap",),
    "lambda x, y: jax.vmap(jax.grad(lambda x: jit(f)(x, y)[0]))(jnp.stack([x, y]))": (
        "grad",
        "vmap",
    ),
}
OPTIONS = [
    "",
    "numpy_arguments=True",
    "cost_model=CPU._replace(packed=0, tensor=50)",
    "cost_model=CPU._replace(packed=0, tensor=50), numpy_arguments=True",
    "cost_model=CPU._replace(max_held_bytes=8)",
]
CALLBACKS = {
    "pure": ["pure"],
    "logs": ["debug", "show", "io_log"],
    "asks": ["pure", "pure", "debug", "show"],
    "any": ["pure", "io", "io", "io_log", "debug", "show"],
}
"""The loop rules want a loop whose callbacks are alike, which an even mix would seldom give."""
NESTED = [
    *["scan"] * 4,
    *["while_loop", "cond"] * 3,
    *["fori_loop", "switch", "jit", "remat", "custom_vjp", "custom_jvp", "grad", "vmap"],
]


class Scope(NamedTuple):
    names: tuple[str, ...]
    under: frozenset[str]
    """The transformations round it, and "long" or "wide" for such a loop."""
    callbacks: str
    depth: int = 0

    def inside(self, *transformations):
        return self._replace(under=self.under.union(transformations))


@st.composite
def programs(draw):
    """Text that sets `main`, its `arguments`, the `options` of `jit`, and the `failing` call."""
    writer = _Writer(draw)
    whole = writer.pick([*["jit(f)"] * 8, *WHOLE])
    scope = Scope((), frozenset(WHOLE[whole]), writer.pick(list(CALLBACKS)))
    writer.function(scope, 2, "{}, {}", name="f")
    arguments = [(writer.number(0, 16), writer.number(0, 16)) for _ in range(2)]
    ending = [
        f"options = dict({writer.pick(OPTIONS)})",
        f"main = {whole}",
        f"arguments = {arguments}",
        f"failing = {writer.number(0, 50)}",
    ]
    return "\n".join([*writer.lines, *ending, ""])


class _Writer:
    """A method for each kind of statement gives an expression, or None if it has no value."""

    def __init__(self, draw):
        self.draw, self.lines, self.serial = draw, [], count()
        self.room = 12

    def pick(self, choices):
        return self.draw(st.sampled_from(choices))

    def number(self, least, most):
        return self.draw(st.integers(least, most))

    def name(self, scope):
        return self.pick([*scope.names[:-4:-1] * 2, *scope.names])

    def add(self, scope, line):
        self.lines.append("    " * scope.depth + line)

    def function(self, scope, arity, returned, name=None, most=4):
        """Most values reach its first result. The others are dead unless something reads them."""
        name = name or f"f{next(self.serial)}"
        parameters = [f"v{next(self.serial)}" for _ in range(arity)]
        self.add(scope, f"def {name}({', '.join(parameters)}):")
        scope = scope._replace(names=(*scope.names, *parameters), depth=scope.depth + 1)
        if scope.depth > 1 and self.number(0, 3) == 3:
            scope = scope._replace(callbacks=self.pick(list(CALLBACKS)))
        kept = []
        for _ in range(self.number(1, most) if self.room > 0 else 0):
            self.room -= 1
            if value := getattr(self, self.kind(scope))(scope):
                scope = scope._replace(names=(*scope.names, f"v{next(self.serial)}"))
                self.add(scope, f"{scope.names[-1]} = {value}")
                kept += scope.names[-1:] * (self.number(0, 5) < 5)
        first = f"mod({' + '.join([*kept, self.pick(parameters)])})"
        if kept and scope.callbacks != "pure" and self.pick([False, True]):
            self.add(scope, self.call("debug", self.is_ordered(scope), first))
        self.add(scope, f"return {returned.format(first, self.name(scope))}")
        return name

    def kind(self, scope):
        """Once in a while it is one that JAX refuses there."""
        can_nest = scope.depth <= DEPTH and self.room > 0
        odds = [0, 6, 3, 2, 0][scope.depth] * can_nest
        kinds = (
            NESTED if self.number(0, 9) >= 10 - odds else [*CALLBACKS[scope.callbacks] * 3, "mix"]
        )
        refused = {"grad": ["while_loop"], "remat": ["io", "io_log"], "custom": ["io", "io_log"]}
        unfit = [kind for each in sorted(scope.under) for kind in refused.get(each, ())]
        kind = self.pick(kinds)
        return "debug" if kind in unfit and self.number(0, 15) < 15 else kind

    def operands(self, scope, is_differentiable=True):
        kinds = [*OPERANDS, *[WIDE] * 12 * ("wide" in scope.under)]
        form = "{}" if is_differentiable or "grad" not in scope.under else "stop_gradient({})"
        size = self.pick([1, 1, 1, 2, 2, 3, 0])
        return [self.pick(kinds).format(form.format(self.name(scope))) for _ in range(size)]

    def call(self, function, *arguments):
        return f"{function}({', '.join([str(next(self.serial)), *map(str, arguments)])})"

    def is_ordered(self, scope):
        return self.number(0, 15) > (14 if "vmap" in scope.under else 6)

    def mix(self, scope):
        return self.pick(ARITHMETIC).format(self.name(scope), self.name(scope))

    def pure(self, scope):
        """Some read only what no loop changes."""
        scope = scope._replace(names=scope.names[: self.pick([None, None, None, 2])])
        return self.call("pure", repr(self.pick(RESULTS)), *self.operands(scope, False))

    def io(self, scope):
        result = repr(self.pick(RESULTS))
        return self.call("io", self.is_ordered(scope), result, *self.operands(scope, False))

    def io_log(self, scope):
        self.add(scope, self.call("io", self.is_ordered(scope), None, *self.operands(scope, False)))

    def debug(self, scope):
        self.add(scope, self.call("debug", self.is_ordered(scope), *self.operands(scope)))

    def show(self, scope):
        operands = self.operands(scope)
        fields = [self.pick(FIELDS + NUMBER_FIELDS * (x in scope.names)) for x in operands]
        if self.number(0, 5) == 5:
            operands, fields = (
                [*operands, f"x={self.name(scope)}"],
                [*fields, self.pick(["{x}", "{x.dtype}"])],
            )
        self.add(
            scope, self.call("show", self.is_ordered(scope), repr(" ".join(fields)), *operands)
        )

    def trips(self, scope, usual):
        """How many, and the scope of the body. Only one loop in a nest outgrows the buffers."""
        size = "" if scope.under & {"long", "wide"} else self.pick([*[""] * 4, "wide", "long"])
        alike = scope.inside(size)._replace(callbacks=self.pick(["logs", "pure", "asks"]))
        if size == "long" and scope.depth == 1 and not scope.under:
            return self.pick([1024, 1025, 1100]), alike
        if size == "wide":
            return self.pick([3, 4, 6, 7]), alike
        return self.pick(usual), scope

    def scan(self, scope):
        length, inner = self.trips(scope, [3, 2, 4, 1, 0])
        body = self.function(inner, 3, "{}, {}")
        reverse, unroll = self.pick([False, True]), self.pick([1, 1, 1, 2])
        start = f"{self.name(scope)}, {self.name(scope)}"
        used = self.pick(["", "", "[:1]", "[1:]"])
        return f"total(scan({body}, {start}, {length}, reverse={reverse}, unroll={unroll}){used})"

    def fori_loop(self, scope):
        trips, inner = self.trips(scope, [3, 2, 1, 0])
        if "grad" not in scope.under and self.pick([False, True]):
            trips = f"jnp.int32({self.name(scope)}) & 3"
        body = self.function(inner, 2, "{}")
        trip = f"lambda i, x: {body}(x, jnp.float32(i))"
        return f"lax.fori_loop(0, {trips}, {trip}, {self.name(scope)})"

    def while_loop(self, scope):
        trips, inner = self.trips(scope, [3, 2, 0])
        limit = self.pick([f"{trips}", f"{trips} - mod({self.name(scope)}, 3)"])
        test = self.pick(["None", "None", "lambda x, i: x", ""])
        test = test or self.function(inner, 2, "{}", most=1)
        body = self.function(inner, 2, "{}")
        return f"while_loop({test}, {body}, {self.name(scope)}, {limit})"

    def branch(self, scope):
        return self.function(scope, 1, "{}", most=2) if self.number(0, 3) < 3 else "lambda x: x"

    def cond(self, scope):
        branches = f"{self.branch(scope)}, {self.branch(scope)}"
        return f"lax.cond(mod({self.name(scope)}, 2) < 1, {branches}, {self.name(scope)})"

    def switch(self, scope):
        branches = ", ".join([self.branch(scope) for _ in range(3)])
        index = f"jnp.int32(mod({self.name(scope)}, 5)) - 1"
        return f"lax.switch({index}, [{branches}], {self.name(scope)})"

    def jit(self, scope):
        function = f"{self.pick(['jax.jit', 'jit'])}({self.function(scope, 1, '{}')})"
        calls = [f"{function}({self.name(scope)})" for _ in range(self.number(1, 2))]
        return f"mod({' + '.join(calls)})"

    def remat(self, scope):
        return (
            f"jax.checkpoint({self.function(scope.inside('remat'), 1, '{}')})({self.name(scope)})"
        )

    def custom(self, kind, scope):
        """JAX lets such a function close over nothing that it differentiates."""
        inner = scope._replace(names=()).inside("custom")
        function, rule = (self.function(inner, arity, "{}", most=2) for arity in (1, 2))
        return f"{kind}({function}, {rule})({self.name(scope)})"

    def custom_vjp(self, scope):
        return self.custom("custom_vjp", scope)

    def custom_jvp(self, scope):
        return self.custom("custom_jvp", scope)

    def grad(self, scope):
        function = self.function(scope.inside("grad"), 1, "{}")
        how = self.pick(["grad", "value_and_grad"])
        return f"total(jax.{how}({function})({self.name(scope)}))"

    def vmap(self, scope):
        function = self.function(scope.inside("vmap"), 1, "{}")
        return f"total(jax.vmap({function})({self.name(scope)} + jnp.arange({self.pick([3, 1])})))"
