"""Fuzz a reader with atheris, which is installed separately.

    python -m benchmarks.fuzz_parser mlir|mesh|topology -runs=1000000 -max_len=600

Any further arguments go to libFuzzer. An input that fails is saved as `crash-*`.
"""

import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["eqsat"]):
    from property_tests import readers


def single_ops(sample: str) -> list[str]:
    """Each one-line op of `sample` in a small function of its own, so that mutants stay short."""
    programs = []
    for line in sample.splitlines():
        match = re.fullmatch(r'\s*(.*?["\w]\((%[^)]*)\).* : \((.*)\) -> .*)', line)
        if match:
            pairs = zip(match[2].split(", "), match[3].split(", "), strict=False)
            arguments = ", ".join(f"{name}: {type}" for name, type in dict(pairs).items())
            line = f"func.func @f({arguments}) {{\n{match[1]}\nreturn\n}}"
        programs.append(line)
    return programs


def main() -> None:
    programs = [part for sample in readers.MLIR_SAMPLES for part in [sample, *single_ops(sample)]]
    targets = {
        "mlir": (readers.check_mlir, [text.encode() for text in programs]),
        "mesh": (readers.check_mesh, [text.encode() for text in readers.MESH_SAMPLES]),
        "topology": (readers.check_topology, readers.TOPOLOGY_SAMPLES),
    }
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    check, seeds = targets[sys.argv[1]]
    corpus = Path(tempfile.mkdtemp(prefix="eqsat-corpus-"))
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)

    def run_one(data: bytes) -> None:
        check(data)

    atheris.Setup([sys.argv[0], "-timeout=10", str(corpus), *sys.argv[2:]], run_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
