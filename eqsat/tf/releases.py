"""Which release of TensorFlow a module came from."""

from __future__ import annotations

from eqsat.ir.attributes import as_dictionary, as_int
from eqsat.ir.core import Module

_GRAPH_VERSIONS = {"2.8": 987, "2.13": 1482, "2.16": 1766}


def imported_before(module: Module, release: str) -> bool:
    """Whether TensorFlow's importer stamped the module, in a release from 2.8 up to this one."""
    versions = as_dictionary(module.op.attributes.get("tf.versions", "{}")) or {}
    producer = as_int(versions.get("producer")) or 0
    is_stamped = "min_consumer" in versions
    return is_stamped and _GRAPH_VERSIONS["2.8"] <= producer < _GRAPH_VERSIONS[release]
