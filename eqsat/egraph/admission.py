"""The check of a user's value rules before they run, for code that lies below the prover."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

admit: Callable[[Any, Any], None]
"""`workbench.first_use.admit`. Set by the package's `__init__`, which may know every layer."""
