"""What one run of one program leaves behind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from eqsat.ir.core import Operation
from eqsat.ops.meshes import Mesh
from eqsat.semantics.executor import START, Graph
from eqsat.semantics.program import Step
from eqsat.semantics.progress import LoopRun
from eqsat.semantics.results import Difference
from eqsat.semantics.scopes import ALWAYS, Scope
from eqsat.semantics.terms import Head, Term

HOST, DEVICE = "host", "device"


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
    in_callee: bool = False
    mapped: bool = False
    """Nested in an op that runs once for each core."""
    stateless: bool = False
    """Nested in an op that claims to have no effects."""
    loop: LoopRun | None = None
    scope: Scope = ALWAYS


class Event:
    """One run of an op with effects, or one tensor exchanged with the outside."""

    __slots__ = (
        "channel",
        "check_number",
        "context",
        "head",
        "index",
        "moment",
        "operands",
        "ordered",
        "partner",
        "results",
        "sees",
        "step",
    )

    def __init__(
        self,
        step: Step,
        head: Head,
        operands: tuple[Term, ...],
        context: Context,
        channel: str = "",
    ) -> None:
        self.step = step
        self.head = head
        self.operands = operands
        self.context = context
        self.moment = START
        self.channel = channel
        self.ordered = True
        self.index = 0
        self.check_number = -1
        """For a `tf.CheckNumerics` of the first program, which bit stands for it."""
        self.sees: Hashable = None
        """For a read of the first program, the last known writes to what it reads."""
        self.results: Sequence[Term] = ()
        self.partner: Event | None = None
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
        self.collectives: Counter[tuple[str, str]] = Counter()
        self.risks: list[tuple[Step, tuple[Term, ...], Context]] = []
        """The pure ops that can fail or are collectives, so that it matters when they run."""
        self.deliveries: list[tuple[Scope, Scope, Operation]] = []
        """For each message, the scopes of its send and its receive, and the receiving op."""
        self.faults: list[Difference] = []
        self.steps = 0
