"""Ops that look alike, some of which marking takes to the host."""

import pytest

from tests.semantics.programs import HOST, cluster, kinds, main, op, split

TABLE = "tensor<!tf_type.resource>"
ARGUMENTS = f"%x: F, %n: I, %p: B, %t: {TABLE}"


def find(to, marker=HOST):
    signature = f"{TABLE}, I, F -> F"
    return op("LookupTableFindV2", signature, "%t", "%n", "%x", to=to, attributes=marker)


def use(value):
    return op("Use", "F ->", value)


def program(*ops):
    return main(cluster("".join(ops)), arguments=ARGUMENTS)


def if_above(value, body):
    end = '"tf.Yield"() : () -> ()'
    regions = f"{{\n{body}{end}\n}}, {{\n{end}\n}}"
    branch = f'"tf.IfRegion"({value}q) ({regions}) {{is_stateless = false}} : (B) -> ()\n'
    return op("Greater", "F, F -> B", value, "%x", to=f"{value}q") + branch


def test_a_read_that_changes_sides_is_not_taken_for_its_twin_in_a_branch():
    def source(marker):
        inner = op("Unknown", "->", attributes=HOST) + find("%b") + if_above("%b", "")
        return program(find("%a", marker), if_above("%a", inner))

    assert kinds(source(""), source(HOST)) == set()


@pytest.mark.parametrize(("between", "same"), [("", True), (HOST, False)])
def test_a_read_that_changes_sides_may_overtake_its_twin_unless_the_host_parts_them(between, same):
    unknown = op("Unknown", "-> F", to="%i", attributes=between)
    before = program(find("%a"), unknown, find("%b", ""), use("%b"))
    after = program(find("%b"), unknown, find("%a"), use("%b"))
    assert (not kinds(before, after)) == same


def test_several_pairs_of_reads_may_swap_on_one_path():
    remove = op("LookupTableRemoveV2", f"{TABLE}, I ->", "%t", "%n", attributes=HOST)

    def pair(number, names, marker):
        first, second = (f"%{name}{number}" for name in names)
        return find(first) + use("%x") + find(second, marker) + use(f"%b{number}") + remove

    before = program(*[pair(number, "ab", "") for number in range(5)])
    after = program(*[pair(number, "ba", HOST) for number in range(5)])
    assert kinds(before, after) == set()


def test_twins_that_stay_on_their_sides_are_paired_by_side_while_others_move():
    def source(marker, first, second):
        made = op("Make", "-> F", to="%a", attributes=marker)
        made += op("Make", "-> F", to="%b", attributes=HOST)
        asserts = [op("Assert", "B, F ->", "%p", "%b", attributes=each) for each in (first, second)]
        return program(made, *asserts, use("%a"))

    assert kinds(source("", "", HOST), source(HOST, HOST, "")) == set()


def summed(to, marker=""):
    return op("CrossReplicaSum", "F, I -> F", "%x", "%n", to=to, attributes=marker)


@pytest.mark.parametrize("carried_first", [False, True])
def test_of_two_equal_collectives_only_the_one_in_a_variant_op_may_follow_it(carried_first):
    def source(branch_marker, sum_marker):
        variant = "tensor<!tf_type.variant>"
        end = f'"tf.Yield"(%l) : ({variant}) -> ()'
        regions = f"{{\n{summed('%b')}{end}\n}}, {{\n{end}\n}}"
        attributes = ", ".join(filter(None, ["is_stateless = true", branch_marker]))
        branch = f'%m = "tf.IfRegion"(%p) ({regions}) {{{attributes}}} : (B) -> {variant}\n'
        ops = [summed("%a", sum_marker), branch]
        made = op("MakeList", f"-> {variant}", to="%l", attributes=HOST)
        return program(made, *(reversed(ops) if carried_first else ops))

    assert kinds(source("", ""), source(HOST, ""), same_side=True) == set()
    assert kinds(source("", ""), source(HOST, HOST)) == {"placement"}


def test_a_host_only_op_may_stay_in_a_callee_while_its_equal_is_marked():
    def spelt(to):
        return op("AsString", "F -> S", "%x", to=to)

    call = op("func.call", "F ->", "%x", attributes="callee = @helper")
    helper = f"func.func private @helper(%x: F) {{\n{spelt('%u')}func.return\n}}\n"
    soft = "allow_soft_placement = true"
    before = main(cluster(spelt("%a") + call, attributes=soft)) + helper
    after = main(split(spelt("%a"), call, attributes=soft)) + helper
    assert kinds(before, after) == set()
    left = main(split("", spelt("%a"), attributes=soft)) + helper
    assert kinds(main(cluster(spelt("%a"), attributes=soft)) + helper, left) == {"placement"}
