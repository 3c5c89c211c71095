"""Transfers between host and device, with and without tokens."""

import pytest

from tests.semantics.programs import (
    HOST,
    KEY,
    cluster,
    compare,
    const,
    exchange,
    host_receive,
    host_send,
    kinds,
    launch,
    loop,
    main,
    op,
    split,
)

NEGATE = op("Neg", "F -> F", "%x", to="%a")
SOURCE = main(cluster(NEGATE + op("Work", "F -> F", "%a", to="%o", attributes=HOST), "F"), "F")
RECEIVE, SEND = host_receive("k", "F", "%a"), host_send("k", "F", "%b")
WORK = op("Work", "F -> F", "%a", to="%b")
DEVICE = NEGATE + exchange("k", "F -> F", "%a", to="%o")


@pytest.mark.parametrize(
    ("host", "device", "expected"),
    [
        (RECEIVE + WORK + SEND, DEVICE, set()),
        (RECEIVE + WORK + host_send("k", "F", "%a"), DEVICE, {"value"}),
        (RECEIVE + WORK + SEND + SEND, DEVICE, {"leftover"}),
        (RECEIVE + host_receive("k", "F", "%c") + WORK + SEND, DEVICE, {"deadlock"}),
        (RECEIVE + WORK + host_send("j", "F", "%b"), DEVICE, {"unmatched-key", "deadlock"}),
        (RECEIVE + WORK + host_send("k", "F", "%b", core=1), DEVICE, {"deadlock"}),
        (RECEIVE + WORK + host_send("k", "I", "%n"), DEVICE, {"type-mismatch", "value"}),
        (
            RECEIVE + WORK + SEND + host_receive("t", "S", "%t"),
            DEVICE + exchange("t", "S ->", "%s"),
            {"type-mismatch"},
        ),
    ],
)
def test_an_exchange(host, device, expected):
    assert kinds(SOURCE, main(split(host, device, "F"), "F")) == expected


def test_a_deadlock_says_who_waits_for_whom():
    host = host_receive("j", "F", "%c") + RECEIVE + WORK + host_send("k", "F", "%c")
    after = main(split(host, DEVICE + exchange("j", "F ->", "%a"), "F"), "F")
    (finding,) = compare(SOURCE, after).findings
    assert "the host waits at after.mlir:5 for 'j_dtoh_0', which is sent at" in finding.message
    assert "the device waits at" in finding.message


@pytest.mark.parametrize(("names", "expected"), [("%a, %b", set()), ("%b, %a", {"value"})])
def test_packed_scalars(names, expected):
    pair = "tensor<2xf32>"
    before = main(cluster(op("Work", "F, F ->", "%x", "%y", attributes=HOST)))
    host = host_receive("k", pair, "%q") + op("Unpack", f"{pair} -> F, F", "%q", to=names)
    device = op("Pack", f"F, F -> {pair}", "%x", "%y", to="%q") + exchange("k", f"{pair} ->", "%q")
    assert kinds(before, main(split(host + op("Work", "F, F ->", "%a", "%b"), device))) == expected


@pytest.mark.parametrize(("cores", "expected"), [((0, 1), set()), ((0, 0), {"deadlock"})])
def test_a_mapped_op_runs_on_every_core(cores, expected):
    full, shard, two = "tensor<4xf32>", "tensor<2xf32>", "num_cores_per_replica = 2 : i64"
    make = op("Make", f"-> {full}", to="%a")
    mapped = f'{HOST}, _xla_map_outside_compilation = "0"'
    before = cluster(
        make + op("Work", f"{full} -> {full}", "%a", to="%o", attributes=mapped), full, two
    )
    hosts = [
        host_receive("k", full, "%a", core)
        + op("Work", f"{full} -> {full}", "%a", to="%b")
        + host_send("k", full, "%b", core)
        for core in cores
    ]
    device = make + op("XlaSpmdFullToShardShape", f"{full} -> {shard}", "%a", to="%b")
    device += exchange("k", f"{shard} -> {shard}", "%b", to="%d", manual="true")
    device += op("XlaSpmdShardToFullShape", f"{shard} -> {full}", "%d", to="%o")
    assert kinds(main(before, full), main(split(hosts, device, full, two), full)) == expected


def _channel(name, handle, type):
    return (
        f"channel_handle = #mhlo.channel_handle<handle = {handle}, type = {type}>, is_host_transfer = true, "
        f'mhlo.frontend_attributes = {{_xla_host_transfer_rendezvous = "{name}"}}'
    )


def send(name, handle, value, token, to):
    return op("mhlo.send", "F, T -> T", value, token, to=to, attributes=_channel(name, handle, 2))


def receive(name, handle, token, to, results="F, T"):
    return op("mhlo.recv", f"T -> {results}", token, to=to, attributes=_channel(name, handle, 3))


START = op("mhlo.create_token", "-> T", to="%t")
STANDALONE = main(exchange("k", "F, F -> F", "%x", "%y", to="%r"), "F")
LEGALISED = main(
    START
    + send("k_dtoh_0", 1, "%x", "%t", "%t0")
    + send("k_dtoh_1", 2, "%y", "%t", "%t1")
    + op("mhlo.after_all", "T, T -> T", "%t0", "%t1", to="%both")
    + receive("k_htod_0", 3, "%both", "%r, %last"),
    "F",
)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", set()),
        ("(%y, %t)", "(%y, %t0)", set()),
        ("(%both)", "(%t1)", {"token-chain"}),
        ("(%both)", "(%t)", {"token-chain"}),
        ("(%y, %t)", "(%x, %t)", {"value"}),
        ("handle = 2", "handle = 1", {"channel-id"}),
        ("k_dtoh_1", "k_dtoh_2", {"unmatched-key", "leftover", "lost-effect", "token-chain"}),
    ],
)
def test_tokens_in_a_function_whose_host_is_elsewhere(old, new, expected):
    assert kinds(STANDALONE, LEGALISED.replace(old, new)) == expected


def test_a_simplified_token_graph_is_judged_by_its_paths():
    chained = LEGALISED.replace("(%y, %t)", "(%y, %t0)")
    assert kinds(chained, chained.replace("(%both)", "(%t1)")) == set()
    assert kinds(chained, chained.replace("(%both)", "(%t0)")) == {"token-chain"}
    assert kinds(chained, LEGALISED) == {"token-chain"}


def test_transfers_to_the_outside_keep_their_order():
    one, other = exchange("k", "F ->", "%x"), exchange("j", "F ->", "%y")
    assert kinds(main(one + other), main(other + one)) == {"order"}


def test_the_tuple_form_of_a_receive():
    pair = "tuple<F, T>"
    after = START + receive("k_htod_0", 1, "%t", "%q", pair)
    after += op(
        "mhlo.get_tuple_element", f"{pair} -> F", "%q", to="%r", attributes="index = 0 : i32"
    )
    assert kinds(main(exchange("k", "-> F", to="%r"), "F"), main(after, "F")) == set()


@pytest.mark.parametrize(("returned", "expected"), [("%u", set()), ("%t", {"token-chain"})])
def test_a_private_callee_gains_a_token(returned, expected):
    before = main("func.call @f(%x) : (F) -> ()\n" + exchange("j", "F ->", "%y"))
    before += f"func.func private @f(%x: F) {{\n{exchange('k', 'F ->', '%x')}func.return\n}}"
    after = main(
        START + "%u = func.call @f(%x, %t) : (F, T) -> T\n" + send("j_dtoh_0", 1, "%y", "%u", "%z")
    )
    after += f"func.func private @f(%x: F, %t: T) -> T {{\n{send('k_dtoh_0', 2, '%x', '%t', '%u')}func.return {returned} : T\n}}"
    assert kinds(before, after) == expected


@pytest.mark.parametrize(("token", "expected"), [("%u", set()), ("%t", {"token-chain"})])
def test_from_marks_to_tokens_in_one_step(token, expected):
    body = (
        START
        + NEGATE
        + send("k_dtoh_0", 1, "%a", "%t", "%u")
        + receive("k_htod_0", 2, token, "%o, %z")
    )
    after = main(split(RECEIVE + WORK + SEND, "%o = func.call @device(%x) : (F) -> F", "F"), "F")
    after += f"func.func private @device(%x: F) -> F {{\n{body}func.return %o : F\n}}"
    assert kinds(SOURCE, after, same_side=True) == expected


@pytest.mark.parametrize(
    ("carried", "direction", "expected"),
    [("%u", "LT", set()), ("%t1", "LT", {"token-chain"}), ("%u", "LE", {"leftover"})],
)
def test_an_outlined_loop_carries_its_token(carried, direction, expected):
    def counted(body):
        return const("%m", 3, "I") + loop(op("Less", "I, I -> B", "%i", "%m", to="%go"), body)

    before = main(cluster(counted(NEGATE + op("Work", "F ->", "%a", attributes=HOST))))
    host = launch(KEY + counted(RECEIVE + op("Work", "F ->", "%a")))
    after = main(f""""tf_device.parallel_execute"() ({{
      {host}tf_device.return
    }}, {{
      "tf_device.cluster_func"(%x) {{func = @device}} : (F) -> ()
      tf_device.return
    }}) : () -> ()""")
    after += f"""func.func private @device(%x: F) {{
      {START}{const("%zero", 0, "I")}{const("%one", 1, "I")}{const("%m", 3, "I")}
      %end:2 = "mhlo.while"(%zero, %t) ({{
      ^bb0(%i: I, %t1: T):
        %go = mhlo.compare {direction}, %i, %m : (I, I) -> B
        mhlo.return %go : B
      }}, {{
      ^bb0(%i: I, %t1: T):
        {NEGATE}{send("k_dtoh_0", 1, "%a", "%t1", "%u")}
        %next = mhlo.add %i, %one : I
        mhlo.return %next, {carried} : I, T
      }}) : (I, T) -> (I, T)
      func.return
    }}"""
    assert kinds(before, after) == expected
