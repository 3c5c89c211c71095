import shutil
from pathlib import Path

import pytest

import eqsat
from eqsat.egraph.rulefiles import RuleOptions, rules_directory
from tests.dtensor.cases import ACCEPTED, REFUSED, SEND_IN_BRANCH, UNBALANCED
from tests.dtensor.programs import (
    CPU,
    CPUS,
    LOWER,
    OTHER_CPU,
    SPMD,
    TPU,
    TPUS,
    assert_same_meaning,
    cluster,
    copy,
    layout,
    main,
    named,
    recv,
    run,
)

EXAMPLES = Path(__file__).parents[2] / "examples" / "dtensor"


@pytest.fixture(scope="module")
def no_rules(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "empty.egg"
    path.touch()
    return path


@pytest.mark.parametrize("name", ACCEPTED)
def test_lowering_keeps_the_meaning(name, no_rules):
    text, passes, host_mesh = ACCEPTED[name]
    module = run(text, passes, host_mesh=host_mesh)
    assert not named(module, "tf.DTensorSend") + named(module, "tf.DTensorRecv")
    assert_same_meaning(text, module)
    with_every_op = run(text, passes, host_mesh=host_mesh, rules=no_rules)
    assert eqsat.print_module(with_every_op) == eqsat.print_module(module)


@pytest.mark.parametrize(("case", "op", "message"), REFUSED, ids=[each[2] for each in REFUSED])
def test_refusal_is_one_error_at_the_op(case, op, message):
    with pytest.raises(eqsat.EqsatError) as raised:
        run(case.text, case.passes, host_mesh=case.host_mesh)
    (error,) = raised.value.diagnostics
    assert error.message.startswith(f"'{op}' op ")
    assert message in error.message
    assert op in error.location.text


def test_refusal_names_the_key_meshes_and_layouts():
    with pytest.raises(eqsat.EqsatError) as raised:
        run(copy(TPUS, CPUS, target_specs="x,"), SPMD)
    for part in ("k", TPUS, CPUS, layout(TPUS), layout(CPUS, "x,")):
        assert f"'{part}'" in raised.value.diagnostics[0].message


def test_unequal_meshes_are_lowered_with_a_warning():
    found = []
    module = run(UNBALANCED.text, LOWER, diagnostics=found)
    assert named(module, "tf._XlaSendFromHostV2")
    assert [each.severity for each in found] == ["warning"]
    assert "1 sending with 2 receiving devices" in found[0].message


def test_a_receive_without_a_send_is_left_alone():
    module = eqsat.parse(main(cluster(TPU, recv("%r", layout(CPU), TPU), "%r")))
    assert eqsat.run_passes(module, LOWER).op is module.op


def test_a_send_does_not_leave_its_branch():
    branch = named(run(SEND_IN_BRANCH, SPMD), "tf.IfRegion")[-1]
    assert branch.body.operations[0].name == "tf._HostSend"


def test_one_to_one_needs_no_guard_or_collective():
    module = run(copy(CPUS, TPUS, "x,", "x,"), SPMD, host_mesh=CPUS)
    assert not named(module, "tf.IfRegion") + named(module, "tf.DTensorAllGather")
    (receive,) = named(module, "tf.XlaRecvFromHost")
    assert receive.results[0].type == "tensor<2xf32>"
    assert receive.attributes["shape"] == "#tf_type.shape<2>"


def test_one_to_one_compares_shards_and_not_names():
    host, tpus = "h|a=2,b=2|*CPU", "t|x=2,y=2|*TPU"
    assert not named(run(copy(host, tpus, "a,", "x,"), SPMD, host_mesh=host), "tf.IfRegion")
    with pytest.raises(eqsat.EqsatError, match="requires a replicated target"):
        run(copy(host, tpus, "a,", "y,"), SPMD, host_mesh=host)


def test_a_host_mesh_is_of_cpus():
    with pytest.raises(ValueError, match="must be of CPUs"):
        run(copy(CPUS, TPUS), SPMD, host_mesh=TPUS)


def test_keys_stay_text():
    key = r'"a\22) (panic \22\\\09, b"'
    module = run(copy(CPU, OTHER_CPU).replace('"k"', key), SPMD)
    assert named(module, "tf._HostRecv")[0].attributes["tensor_name"] == key


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.mlir")), ids=lambda path: path.stem)
def test_examples_go_through_both_passes(path):
    module = run(path.read_text(), [SPMD, LOWER])
    clusters = named(module, "tf_device.cluster")
    assert {op.body.operations[0].name for op in clusters} == {"tf.Identity"}
    assert_same_meaning(path.read_text(), module)


@pytest.mark.parametrize(
    ("name", "text", "passes"),
    [("tf._HostSend", copy(CPU, CPUS), SPMD), ("tf._XlaRecvAtHostV2", copy(TPU, CPU), LOWER)],
    ids=["host send", "receive at host"],
)
def test_the_rules_name_the_ops(name, text, passes, tmp_path):
    folder = shutil.copytree(rules_directory(RuleOptions()), tmp_path / "rules")
    for path in folder.rglob("dtensor*.egg"):
        path.write_text(path.read_text().replace(name, "tf.Renamed"))
    module = run(text, passes, rules_dir=folder)
    assert not named(module, name)
    assert len(named(module, "tf.Renamed")) == len(named(run(text, passes), name)) > 0


@pytest.mark.parametrize(
    ("rule", "case", "op"),
    [
        ("dtensor-host-send", "cpu to cpu", "tf.DTensorSend"),
        ("dtensor-recv-branch", "cpu to cpus", "tf.DTensorRecv"),
        ("dtensor-recv-at-host", "lower to cpus", "tf.DTensorRecv"),
        ("dtensor-rebuild-cluster", "lower to cpus", "tf_device.cluster"),
        ("dtensor-shard-elementwise", "elementwise", "tf.AddV2"),
    ],
)
def test_a_missing_rule_is_a_located_error(rule, case, op):
    with pytest.raises(eqsat.EqsatError, match="but no rule") as raised:
        run(ACCEPTED[case].text, ACCEPTED[case].passes, disable_rules=rule)
    assert op in raised.value.diagnostics[0].location.text
