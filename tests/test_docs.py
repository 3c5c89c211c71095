"""The manual's commands give the output that it shows, and its links and paths lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from eqsat import cli
from eqsat.targets.tpu.passes.registry import PASSES

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
BREAK = "=== next block ==="
BEFORE_AND_AFTER = [
    example
    for text in PAGES.values()
    for example in re.findall(
        r"// before: (\S+)\n(.*?)\n// after: eqsat (.*?)\n(.*?)```", text, re.S
    )
]


@pytest.mark.parametrize(
    "name", ["tutorial", "placement-rules", "optimiser", "extraction", "proofs"]
)
def test_a_page_says_what_happens(name, tmp_path):
    page = PAGES[ROOT / f"docs/{name}.md"]
    steps = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", page, re.DOTALL)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = 'eqsat() { "$PYTHON" -m eqsat "$@"; }\n'
    script += f"echo '{BREAK}'\n".join(commands for commands, _ in steps)
    done = subprocess.run(
        ["bash", "-e", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout
    assert any(shown for _, shown in steps)
    for (_, shown), output in zip(steps, done.stdout.split(BREAK), strict=True):
        pieces = [re.escape(piece.strip("\n")) for piece in shown.split("...")]
        assert re.search(".*".join(pieces), output, re.DOTALL), output


def test_the_tutorial_takes_under_twenty_lines():
    typed = re.findall(r"```sh\n(.*?)```", PAGES[ROOT / "docs/tutorial.md"], re.DOTALL)
    assert 0 < "".join(typed).count("\n") < 20


def is_excerpt(shown, module):
    """Its lines follow one another, less their types. `...` is part of a line, or whole lines."""
    pattern = ""
    for line in map(str.strip, shown.strip().splitlines()):
        text = ".*".join(map(re.escape, line.split("...")))
        pattern += r"(.*\n)+?" if line == "..." else rf" *{text}( : .*)?\n"
    return re.search(f"^{pattern}", module, re.MULTILINE)


@pytest.mark.parametrize(
    ("file", "before", "command", "after"), BEFORE_AND_AFTER, ids=[e[2] for e in BEFORE_AND_AFTER]
)
def test_before_and_after(file, before, command, after, tmp_path):
    assert is_excerpt(before, (ROOT / file).read_text(encoding="utf-8"))
    assert cli.main([*shlex.split(command), str(ROOT / file), "-o", str(tmp_path / "out")]) == 0
    output = (tmp_path / "out").read_text(encoding="utf-8")
    assert is_excerpt(after, output), output


def test_each_pass_has_an_example():
    shown = {command for _, _, command, _ in BEFORE_AND_AFTER}
    assert {f"opt -{name}" for name in PASSES} - shown == set()


def test_the_guide_has_every_name_of_the_placement_schema():
    schema = (ROOT / "rules/schema/placement.egg").read_text(encoding="utf-8")
    names = re.findall(r"^\((?:relation|function|constructor|ruleset) ([\w-]+)", schema, re.M)
    guide = PAGES[ROOT / "docs/placement-rules.md"]
    assert names and [n for n in names if not re.search(rf"[(`]{n}[ )`]", guide)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", PAGES.get(page, ""), re.MULTILINE)
    return {"", *[re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]}


def test_links_and_paths_lead_somewhere():
    dead = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page.resolve()
            if not target.exists() or anchor not in anchors(target):
                dead.append((page.name, file, anchor))
        folders = "eqsat|rules|tests|property_tests|examples|benchmarks"
        paths = re.findall(rf"[` ]((?:{folders})/[\w./-]*\w)", text)
        dead += [(page.name, path) for path in paths if not (ROOT / path).exists()]
    assert dead == []
