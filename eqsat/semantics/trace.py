"""What one run of one program leaves behind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eqsat.ir.core import Operation
from eqsat.ops.meshes import Mesh
from eqsat.semantics.executor import START, Graph, Moment
from eqsat.semantics.program import Step
from eqsat.semantics.progress import LoopRun
from eqsat.semantics.results import Difference
from eqsat.semantics.scopes import ALWAYS, Scope
from eqsat.semantics.terms import Head, Term

HOST, DEVICE = "host", "device"

Calls = tuple[str, "Calls"] | None
"""The function that runs, and those that called it."""


class ClusterRun:
    """One run of a cluster."""

    def __init__(self, cores: int = 1, soft: bool = False) -> None:
        self.cores = cores
        self.soft = soft
        """The cluster allows soft placement."""
        self.latest: list[Passage] = []
        """The last group of transfers, which the next must follow."""


class Context(NamedTuple):
    """Where an op runs."""

    cluster: ClusterRun
    graph: Graph
    side: str = HOST
    around: bool = True
    """Before or after a cluster, and not in it or beside it."""
    replica: tuple[int, ...] = ()
    core: int = 0
    mesh: Mesh | None = None
    """In a DTensor cluster. `core` is then the position among the mesh's local devices."""
    may_move: bool = False
    """Nested in an op that marking may take to the host."""
    calls: Calls = None
    in_callee: bool = False
    mapped: bool = False
    """Nested in an op that runs once for each core."""
    stateless: Term | None = None
    """If it is nested in an op that claims to have no effects, what stands for that op."""
    loop: LoopRun | None = None
    scope: Scope = ALWAYS


@dataclass(eq=False, repr=False, slots=True)
class Event:
    """One run of an op with effects, or one tensor exchanged with the outside."""

    step: Step
    head: Head
    operands: tuple[Term, ...]
    context: Context
    moment: Moment = START
    channel: str = ""
    ordered: bool = True
    index: int = 0
    check_number: int = -1
    """For a `tf.CheckNumerics` of the first program, which bit stands for it."""
    sees: Hashable = None
    """For a read of the first program, the last known writes to what it reads."""
    results: Sequence[Term] = ()
    partner: Event | None = None
    """The same event in the other program."""

    @property
    def op(self) -> Operation:
        return self.step.op

    @property
    def kind(self) -> Hashable:
        """What two events must share, besides their operands, to be the same."""
        return self.head, self.context.replica, self.context.core, self.context.mesh

    def __str__(self) -> str:
        return f"the transfer on '{self.channel}'" if self.channel else self.op.name


class Passage(NamedTuple):
    """One tensor passing the device's end of a channel."""

    key: tuple[Hashable, str, int]
    """The replica, the channel, and how many passed before."""
    op: Operation
    follows: Sequence[Passage]
    """What comes just before it in the text, where a token is expected to say so too."""
    token_in: Term | None
    token_out: Term | None


class Trace:
    def __init__(self) -> None:
        self.results: list[Term] = []
        """With the elements of each tuple in its place."""
        self.finished = False
        self.events: list[Event] = []
        self.loops: list[LoopRun] = []
        self.passages: list[Passage] = []
        self.computed: dict[str, dict[Term, tuple[Step, Context]]] = {HOST: {}, DEVICE: {}}
        """For each side, the pure ops that ran there, by their first result."""
        self.carried: Counter[Term] = Counter()
        """How often each ran on the device inside an op that marking may take to the host."""
        self.called: set[Term] = set()
        """Those that ran on the device in a callee, where marking does not look."""
        self.collectives: list[tuple[Step, Context]] = []
        self.risks: list[tuple[Step, Term, Context]] = []
        """The pure ops that may fail, so that it matters where and when they run."""
        self.claims: dict[Term, Operation | None] = {}
        """The control flow that claims to be stateless, each with a transfer in it."""
        self.cuts: set[Term] = set()
        """The conditions at which counted loops were cut short."""
        self.deliveries: list[tuple[Scope, Scope, Operation]] = []
        """For each message, the scopes of its send and its receive, and the receiving op."""
        self.faults: list[Difference] = []
        self.steps = 0
