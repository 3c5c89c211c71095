"""Every built-in law of the value view is proved."""

import re
from pathlib import Path

import pytest

import eqsat

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/laws.md").read_text(encoding="utf-8")
FILES = sorted((ROOT / "rules/values").rglob("*.egg"))
LAWS = [path for path in FILES if "rewrite" in path.read_text(encoding="utf-8")]


@pytest.mark.parametrize("path", LAWS, ids=lambda path: path.stem)
def test_every_law_is_proved_in_full(path):
    proofs = eqsat.prove_rules(path)
    text = path.read_text(encoding="utf-8")
    assert len(proofs) >= text.count("\n(rewrite") + text.count("\n(birewrite") > 0
    extents = ("for any shape", "ranks up to 4", "definition of a shorthand")
    short = [each for each in proofs if not any(extent in each.detail for extent in extents)]
    assert [str(each) for each in proofs if each.status != "proved" or each in short] == []
    if path.parent.name == "library":
        listed = dict(re.findall(r"^\| `(.*?)` \|.*\| (.*) \|$", MANUAL, re.MULTILINE))
        verdicts = {each.name: each.status + each.detail for each in proofs}
        assert {name: listed.get(name) for name in verdicts} == verdicts


def test_the_other_files_hold_no_law():
    assert eqsat.prove_rules([path for path in FILES if path not in LAWS]) == []
