import pytest

from eqsat.ops.meshes import Layout, Mesh, parse_layout, parse_mesh

CPU = "/job:a/task:0/device:CPU:"
PAIR = f"M|x=2|0,1|0,1|{CPU}0,{CPU}1"


@pytest.mark.parametrize(
    "text",
    [
        PAIR,
        f"{PAIR}|use_xla_spmd",
        f"M|x=2|0,1|1|{CPU}1|{CPU}0,{CPU}1",
        f"M|x=2|0,1|1|{CPU}1|{CPU}0,{CPU}1|use_xla_spmd",
        f"||0|0|{CPU}0",
        f"{CPU}3",
        "empty_mesh",
    ],
)
def test_a_mesh_prints_as_it_was_read_in_every_spelling(text):
    mesh = parse_mesh(text)
    assert str(mesh) == text
    assert parse_mesh(f'"{text}"') == parse_mesh(mesh.attribute) == mesh


@pytest.mark.parametrize(
    "text",
    [
        f"sharding_specs:x,unsharded, mesh:{PAIR}",
        f"sharding_specs: mesh:{PAIR}",
        f"parted:any,match, mesh:{PAIR}",
        f"maximal:true, mesh:{CPU}0",
        "empty_layout",
    ],
)
def test_a_layout_prints_as_it_was_read_in_every_spelling(text):
    layout = parse_layout(text)
    assert str(layout) == text
    assert parse_layout(f'"{text}"') == parse_layout(layout.attribute) == layout


def test_the_shorthand_expands():
    mesh = parse_mesh("CPU|x=2,y=3|*TPU")
    assert mesh.global_ids == mesh.local_ids == tuple(range(6))
    assert mesh.local_devices[5] == "/job:localhost/task:0/device:TPU:5"
    assert mesh.device_type == "TPU"
    assert mesh.coordinates(5) == {"x": 1, "y": 2}


def test_devices_of_other_hosts_have_ordinal_zero():
    assert parse_mesh(f"M|x=4|0,1,2,3|2,3|{CPU}0,{CPU}1").ordinals == (0, 0, 0, 1)


def test_empty_forms():
    assert parse_mesh("empty_mesh") == Mesh()
    assert parse_layout("empty_layout") == Layout()


@pytest.mark.parametrize("specs", ["", "scalar,", "x"])
def test_spellings_of_rank_zero(specs):
    assert parse_layout(f"sharding_specs:{specs} mesh:{PAIR}") == parse_mesh(PAIR).replicated(0)


def test_local_shapes():
    layout = parse_layout("sharding_specs:y,unsharded,x, mesh:|x=2,y=3|*CPU")
    assert not layout.is_replicated
    assert layout.local_shape((6, 5, None)) == (2, 5, None)
    assert layout.mesh.replicated(2).is_replicated
    assert layout.mesh.replicated(2).local_shape((6, 5)) == (6, 5)
    with pytest.raises(ValueError, match="cannot cut 7 into 3"):
        layout.local_shape((7, 5, 2))
    with pytest.raises(ValueError, match="has rank 3, not 1"):
        layout.local_shape((6,))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a device name"),
        ("M|x=2", "expected name"),
        ("|use_xla_spmd", "expected name"),
        ("M|x|*CPU", "such as 'x=2'"),
        ("M|x=0|*CPU", "such as 'x=2'"),
        ("M|x=999999999|*CPU", "at most"),
        ("M|any=1|*CPU", "cannot be called 'any'"),
        ("M|x=1,x=1|*CPU", "appears twice"),
        (f"M|x=2|0|0|{CPU}0", "need 2 global ids"),
        (f"M|x=1|a|0|{CPU}0", "not a device id"),
        (f"M|x=2|0,1|0,1|{CPU}0", "do not match"),
        (f"M|x=3|0,1,2|0,1|{CPU}0,{CPU}1", "do not divide"),
        (f"M|x=2|0,1|0,1|{CPU}0,/job:a/task:0/device:TPU:0", "one type"),
        ("M|x=1|0|0|/device:CPU:0", "with a job"),
    ],
)
def test_invalid_meshes(text, cause):
    with pytest.raises(ValueError, match=f"invalid mesh .*{cause}"):
        parse_mesh(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"sharding_specs:x,mesh:{PAIR}", "exactly one space"),
        (f"sharding_specs:x, x, mesh:{PAIR}", "exactly one space"),
        (f"specs:x, mesh:{PAIR}", "not 'specs'"),
        (f"sharding_specs:y, mesh:{PAIR}", "no dimension 'y'"),
        (f"sharding_specs:x,x, mesh:{PAIR}", "used twice"),
        (f"maximal:true, mesh:{PAIR}", "go together"),
    ],
)
def test_invalid_layouts(text, cause):
    with pytest.raises(ValueError, match=f"invalid layout .*{cause}"):
        parse_layout(text)
