"""The interpreter, and the check that two programs mean the same. See docs/checking.md."""

from eqsat.semantics.checker import check
from eqsat.semantics.results import CheckResult, Finding, Kind, Limits, NoKernel, Verdict

__all__ = ["CheckResult", "Finding", "Kind", "Limits", "NoKernel", "Verdict", "check"]
