"""Which eqsat this is."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path

import eqsat
from eqsat.egraph.rulefiles import RuleOptions, rules_directory


@cache
def version() -> str:
    """The release, and a digest of code, tables and rules, which tells checkouts of it apart."""
    package = Path(eqsat.__file__).parent
    digest = hashlib.sha256()
    for folder, pattern in [
        (package, "**/[!.]*.py"),
        (package, "**/[!.]*.tsv"),
        (Path(rules_directory(RuleOptions())), "**/[!.]*.egg"),
    ]:
        for path in sorted(folder.glob(pattern)):
            digest.update(path.relative_to(folder).as_posix().encode() + b"\0" + path.read_bytes())
    return f"{eqsat.__version__}+{digest.hexdigest()[:12]}"
