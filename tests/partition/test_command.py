import json
import os
import subprocess
import sys

import pytest

from eqsat.cli import main
from tests.partition.programs import EXAMPLES

LOOKUPS = str(EXAMPLES / "workloads" / "retrieval_code_lookups.mlir")


def test_the_module_the_table_and_the_report(tmp_path, capfd):
    path = tmp_path / "report.json"
    assert main(["partition", LOOKUPS, "--check", "--report", str(path)]) == 0
    out, err = capfd.readouterr()
    assert out.count("tf._XlaHostComputeMlir") == 2
    assert ["round", "trips", "8", "2"] in [line.split() for line in err.splitlines()]
    assert "no difference found" in err
    assert "not TPU timings" in err
    report = json.loads(path.read_text())
    assert (report["tensorflow"]["round_trips"], report["eqsat"]["round_trips"]) == (8, 2)
    assert (report["round_trip_lower_bound"], report["proven_optimal"]) == (2, True)
    first, second = (trip["chain"] for trip in report["round_trips"])
    for chain in (first, second):
        assert [chain[0]["side"], chain[-1]["side"]] == ["device", "device"]
        assert {"side": "host", "op": "tf.LookupTableFindV2"}.items() <= next(
            link for link in chain if link["side"] == "host"
        ).items()


@pytest.mark.parametrize("flags", [[], ["--no-move-gathers"]])
def test_the_host_keeps_its_gathers(flags, capfd):
    names = str(EXAMPLES / "workloads" / "algebra" / "hash_chosen_names.mlir")
    assert main(["partition", names, "--placement", "free", *flags]) == 0
    assert capfd.readouterr().out.count("-> tensor<16x!tf_type.string>") == 2


def test_check_stops_a_wrong_rule_before_anything_is_written(tmp_path, capfd):
    rules, output = tmp_path / "wrong.egg", tmp_path / "out.mlir"
    rules.write_text('(rewrite (Op1 "tf.Relu" x _ _) x) (set (price "tf.Relu") 1)')
    source = str(EXAMPLES / "workloads" / "mlp_print_loss.mlir")
    flags = ["--check", "--rules", str(rules), "--approximate", "wrong.egg"]
    assert main(["partition", source, *flags, "-o", str(output)]) == 1
    assert "different" in capfd.readouterr().err
    assert not output.exists()


def test_there_is_no_report_of_a_module_that_could_not_be_written(tmp_path):
    output, report = tmp_path / "missing" / "out.mlir", tmp_path / "report.json"
    assert main(["partition", LOOKUPS, "-o", str(output), "--report", str(report)]) == 1
    assert not report.exists()


def test_the_report_cannot_overwrite_the_module():
    with pytest.raises(SystemExit, match="2"):
        main(["partition", LOOKUPS, "--report", "-"])


def run(code, seed):
    environment = {**os.environ, "PYTHONHASHSEED": seed}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_same_bytes_on_every_run():
    source = str(EXAMPLES / "workloads" / "cnn_image_summaries.mlir")
    code = f"from eqsat.cli import main; main(['partition', {source!r}, '--placement', 'free'])"
    assert run(code, "1") == run(code, "2") != b""


def test_the_solver_is_not_loaded_when_there_is_no_choice():
    code = f"""import sys, eqsat
eqsat.partition_module(eqsat.parse_file({LOOKUPS!r}))
print(sorted({{"highspy", "numpy"}} & sys.modules.keys()))"""
    assert run(code, "1").strip() == b"[]"
