"""Which attributes of an op have a say in what it computes."""

from __future__ import annotations

from eqsat.ir.core import Operation
from eqsat.ops.table import MAP_MARKER, MARKER
from eqsat.semantics.terms import Attributes

_MEANINGLESS = frozenset(
    {
        MARKER,
        MAP_MARKER,
        "_class",
        "_global_shape",
        "_has_manual_control_dependencies",
        "_layout",
        "_output_shapes",
        "_xla_inferred_shapes",
        "device",
    }
)
_ON_BY_DEFAULT = frozenset(
    {
        "aggregate_to_topk",
        "antialias",
        "centered",
        "chroma_downsampling",
        "clear_after_read",
        "clip_boxes",
        "compute_uv",
        "compute_v",
        "ctc_merge_repeated",
        "expand_animations",
        "fancy_upscaling",
        "fast",
        "incompatible_shape_error",
        "is_max_k",
        "is_training",
        "little_endian",
        "lower",
        "normalize",
        "normalized",
        "partial_pivoting",
        "replace_global",
        "signed_input",
        "skip_empty",
        "sorted",
        "time_major",
        "uniform_noise",
        "update_slots",
        "use_quote_delim",
        "validate_indices",
    }
)
"""Flags that TensorFlow takes to be true when they are absent. It takes the others to be false."""


def meaningful_attributes(op: Operation) -> Attributes:
    """A flag that has its default value counts as absent."""
    if not op.attributes:
        return ()
    kept = (
        (name, text)
        for name, text in op.attributes.items()
        if name not in _MEANINGLESS
        and (text != ("true" if name in _ON_BY_DEFAULT else "false") or name == "value")
    )
    return tuple(sorted(kept))
