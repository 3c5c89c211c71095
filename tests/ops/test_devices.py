import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from eqsat.ir.attributes import quote
from eqsat.ir.diagnostics import EqsatError
from eqsat.syntax import parse
from eqsat.targets.tpu.analysis.devices import Devices, core_count

PREFIX = "error in fetching TPU compilation/execution devices: "


def name(device, task=0, job="w", replica=0):
    return f"/job:{job}/replica:{replica}/task:{task}/device:{device}"


def task(number, tpus=1, **place):
    kinds = ["CPU:0", "TPU_SYSTEM:0", *(f"TPU:{index}" for index in range(tpus))]
    return [name(kind, number, **place) for kind in kinds]


def proto(shape=(1, 1, 1, 2), tasks=2, per_task=1, coordinates=(0, 0, 0, 0, 0, 0, 0, 1)):
    sizes = [0x10, tasks, 0x18, per_task]
    return bytes([0x0A, len(shape), *shape, *sizes, 0x22, len(coordinates), *coordinates])


def placement(topology=b"", assignment=(), cores=1):
    return f"topology = {quote(topology)}, device_assignment = {list(assignment)}, num_cores_per_replica = {cores}"


def load(devices, attributes=""):
    if isinstance(devices, list):
        devices = f"[{', '.join(map(quote, devices))}]"
    module = parse(
        f"""module attributes {{tf.devices = {devices}}} {{
  func.func @main() {{
    "tf_device.cluster"() ({{ tf_device.return }}) {{{attributes}}} : () -> ()
    func.return
  }}
}}""",
        "in.mlir",
    )
    return module, module.op.body.operations[0].body.operations[0]


def hosts(devices, attributes="", replicated=False):
    module, cluster = load(devices, attributes)
    return Devices(module).hosts(cluster, replicated)


def refusal(devices, attributes=""):
    with pytest.raises(EqsatError) as caught:
        hosts(devices, attributes)
    [diagnostic] = caught.value.diagnostics
    return diagnostic.location.line, diagnostic.message


TWO_TASKS = task(1) + task(0)
SWAPPED = (0, 0, 0, 1, 0, 0, 0, 0)


def test_replicated_hosts_are_aliases():
    module, cluster = load([], "num_cores_per_replica = 2")
    devices = Devices(module)
    assert devices.hosts(cluster, True) == ["TPU_REPLICATED_HOST_0", "TPU_REPLICATED_HOST_1"]
    assert devices.first_host(cluster, True) == "TPU_REPLICATED_HOST_0"
    assert devices.first_host(cluster, True, numbered_alias=False) == "TPU_REPLICATED_HOST"


def test_without_tpus_the_last_chief_or_else_the_first_cpu_is_the_host():
    cpus = [name("CPU:1"), name("CPU:0", 3), name("CPU:0", 2)]
    chiefs = [name("CPU:0", 0, "chief"), name("CPU:0", 1, "chief")]
    assert hosts(cpus) == [cpus[1]]
    assert hosts(cpus + chiefs + cpus) == [chiefs[1]]
    assert not Devices(load(cpus)[0]).has_tpu


def test_other_spellings_of_the_device_list():
    assert hosts(["/task:4/job:w/replica:0/cpu:0"]) == [name("CPU:0", 4)]
    dictionary = f"{{{quote(name('CPU:0', 1))}, {quote(name('CPU:0', 0))} = {{}}}}"
    assert hosts(dictionary) == [name("CPU:0", 0)]


def test_an_empty_topology_means_the_first_task():
    assert hosts(task(10) + task(9), placement()) == [name("CPU:0", 9)]


def test_first_host_ignores_the_core_count_without_a_topology():
    module, cluster = load(TWO_TASKS, placement(cores=2))
    assert Devices(module).first_host(cluster, False) == name("CPU:0", 0)


@pytest.mark.parametrize(
    "topology",
    [
        proto(),
        proto() + b"\x2a\x02\x08\x01\x35abcd\x39abcdefgh\x43\x10\x09\x44",
        b"\x10\x07\x08\x01\x08\x01" + proto(shape=(1, 2), coordinates=(0,) * 7) + b"\x20\x01",
    ],
    ids=["packed", "unknown fields", "repeated fields"],
)
def test_cores_follow_the_assignment(topology):
    module, cluster = load(TWO_TASKS, placement(topology, SWAPPED, 2))
    assert Devices(module).hosts(cluster, False) == [name("CPU:0", 1), name("CPU:0", 0)]
    assert Devices(module).first_host(cluster, False) == name("CPU:0", 1)


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        (
            f"[{quote(name('CPU:0'))}, 3]",
            "'builtin.module' op bad 'tf.devices' attribute at index 1, not a string",
        ),
        (["cpu"], "'builtin.module' op bad 'tf.devices' attribute, 'cpu', not a valid device"),
        (
            ["/job:w/cpu:0"],
            "'builtin.module' op bad 'tf.devices' attribute, '/job:w/cpu:0', not a valid device",
        ),
        ("3", "'builtin.module' op unsupported 'tf.devices' attribute"),
    ],
)
def test_a_bad_device_list_is_an_error_on_the_module(devices, message):
    assert refusal(devices) == (1, message)


@pytest.mark.parametrize(
    ("devices", "attributes", "message"),
    [
        ([], "", "cannot choose a host for this cluster: 'tf.devices' lists no TPU and no CPU:0"),
        (task(0), "", "'tf_device.cluster' op requires attribute 'topology'"),
        (task(0), 'topology = ""', "'tf_device.cluster' op requires attribute 'device_assignment'"),
        (task(0), placement(assignment=[0, 1.5]), "error in fetching tpu device coordinates: bad 'device_assignment' attribute at index 1, not an int"),
    ],
)  # fmt: skip
def test_missing_facts_are_an_error_on_the_cluster(devices, attributes, message):
    assert refusal(devices, attributes) == (3, message)


MISMATCHES = [
    ([name("TPU:0")], placement(), "no TPU_SYSTEM devices found"),
    (task(0) + task(1, job="v"), placement(), "found TPU_SYSTEM devices with conflicting jobs 'w' and 'v'"),
    (task(0) + task(1, replica=1), placement(), "found TPU_SYSTEM devices with conflicting replicas '0' and '1'"),
    (task(0) + task(1, 2), placement(), "expected the number of TPU devices per host to be 1, got 2"),
    ([*task(0, 0), name("TPU:0", 1)], placement(), "no TPU device belongs to a task that has a TPU_SYSTEM device"),
    (TWO_TASKS, placement(assignment=[0]), "'device_assignment' must not be set when 'topology' is not set"),
    (TWO_TASKS, placement(cores=2), "'num_cores_per_replica' must be equal to 1, got 2"),
    (TWO_TASKS, placement(proto()[:-1]), "failed to parse 'topology' attribute to TopologyProto"),
    (TWO_TASKS, placement(proto(shape=(1, 2))), "'topology' 'mesh_shape' must be rank 4, got rank 2"),
    (TWO_TASKS, placement(proto(shape=(1, 0, 1, 2))), "'topology' 'mesh_shape' dimension 1 must be positive, got 0"),
    (TWO_TASKS, placement(proto(tasks=3)), "number of tasks from available TPU devices must be 'num_tasks' in 'topology' (3), got 2"),
    (TWO_TASKS, placement(proto(per_task=2)), "number of TPU devices available per task must be 'num_tpu_devices_per_task' in 'topology' (2), got 1"),
    (TWO_TASKS, placement(proto(coordinates=(0,))), "length of 'device_coordinates' in 'topology' must be 'num_tasks' * 'num_tpus_per_task' * 4 (2 * 1 * 4), got 1"),
    (TWO_TASKS, placement(proto(shape=(1, 1, 1, 1))), "device coordinate (0, 0, 0, 1) in 'topology' is outside of mesh shape (1, 1, 1, 1)"),
    (TWO_TASKS, placement(proto(coordinates=(0,) * 8)), "'topology' has duplicate device coordinate (0, 0, 0, 0)"),
    (TWO_TASKS, placement(proto(), SWAPPED), "length of 'device_assignment' must be 'num_replicas' * 'num_cores_per_replica' * 4 (1 * 1 * 4), got 8"),
    (TWO_TASKS, placement(proto(), (0, -1, 0, 0)), "device coordinate (0, -1, 0, 0) in 'device_assignment' is outside of mesh shape (1, 1, 1, 2)"),
    (TWO_TASKS, placement(proto(shape=(2, 1, 1, 2)), (1, 0, 0, 0)), "no TPU device found for 'device_assignment' device coordinate (1, 0, 0, 0)"),
    (TWO_TASKS, placement(proto(), (0,) * 8, 2), "'device_assignment' has duplicate device coordinate (0, 0, 0, 0)"),
]  # fmt: skip


@pytest.mark.parametrize(("devices", "attributes", "message"), MISMATCHES)
def test_a_placement_that_does_not_fit_is_an_error_on_the_cluster(devices, attributes, message):
    assert refusal(devices, attributes) == (3, PREFIX + message)


@pytest.mark.parametrize("count", ["0", "-1", "4097", '"2"'])
def test_the_core_count_is_validated(count):
    with pytest.raises(EqsatError, match=r"in.mlir:3:5: error: .* from 1 to 4096"):
        core_count(*load([], f"num_cores_per_replica = {count}"))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.integers(0, 20), st.binary(min_size=1, max_size=24), st.integers(0, 20))
@example(0, b"\x0a" + b"\xff" * 9 + b"\x01", 20)
@example(0, b"\x0b" * 5000, 20)
def test_any_topology_gives_hosts_or_a_located_error(start, noise, end):
    topology = proto()[:start] + noise + proto()[end:]
    try:
        found = hosts(TWO_TASKS, placement(topology, SWAPPED, 2))
    except EqsatError as error:
        assert str(error).startswith(f"in.mlir:3:5: error: {PREFIX}")
    else:
        assert sorted(found) == [name("CPU:0", 0), name("CPU:0", 1)]
