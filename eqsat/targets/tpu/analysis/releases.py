"""Which release of TensorFlow a module came from."""

from __future__ import annotations

from eqsat.ir.attributes import as_dictionary, as_int
from eqsat.ir.core import Module

_MINOR_RELEASES = {987: 8, 1087: 9, 1205: 10, 1286: 11, 1395: 12, 1482: 13, 1575: 14, 1645: 15}
"""The graph version of each release from 2.8 to 2.15."""


def imported_before(module: Module, minor: int) -> bool:
    """Whether the importer of such a release, older than 2.`minor`, has stamped the module."""
    versions = as_dictionary(module.op.attributes.get("tf.versions", "{}")) or {}
    release = _MINOR_RELEASES.get(as_int(versions.get("producer")) or 0, minor)
    return "min_consumer" in versions and release < minor
