"""Jupyter's display protocol, for classes that lie below the code that can draw them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

Format = Literal["text", "html"]

render: Callable[[Any, Format], str]
"""Set by the package's `__init__`, which alone may know every layer."""
