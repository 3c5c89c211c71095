"""`eqsat extract`, and the e-graphs that `eqsat explain` writes for it."""

import json
from pathlib import Path

import pytest

import eqsat
from eqsat import cli

ROOT = Path(__file__).parents[2]
SHARED = ROOT / "examples/egraphs/shared.json"
FUSE = ["--rules", str(Path(__file__).with_name("fuse.egg")), "--max-iterations", "1"]
PRODUCTS = str(Path(__file__).with_name("two_products.mlir"))


def egraph(roots=("a",), **nodes):
    nodes = {id: {"op": id, "eclass": id[0], **fields} for id, fields in nodes.items()}
    return {"nodes": nodes, "root_eclasses": roots}


def run(capsys, *arguments):
    assert cli.main([*map(str, arguments)]) == 0
    return capsys.readouterr()


def test_the_exact_extractor_shares_what_the_greedy_one_does_not(capsys):
    assert json.loads(run(capsys, "extract", SHARED).out) == {
        "choices": {"both": "sincos", "s": "first", "c": "second"},
        "cost": 10,
        "proven_optimal": True,
    }
    greedy = json.loads(run(capsys, "extract", SHARED, "--extractor", "greedy").out)
    assert greedy == {"choices": {"s": "sin", "c": "cos"}, "cost": 12, "proven_optimal": False}
    assert json.loads(run(capsys, "extract", SHARED, "--root", "s").out)["choices"] == {"s": "sin"}


def test_a_limit_is_reported(capsys):
    out, err = run(capsys, "extract", SHARED, "--max-work", "1")
    assert json.loads(out)["proven_optimal"] is False
    assert "note: the result is not proven cheapest" in err


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "e.json").write_text(SHARED.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert eqsat.extract_egraph(tmp_path / "e.json") == eqsat.extract_egraph(SHARED)


@pytest.mark.parametrize(
    ("nodes", "choices", "cost"),
    [
        ({"a1": {}, "a2": {"cost": 2}}, ["a1"], 1),
        ({"a1": {"cost": 0, "subsumed": True}, "a2": {"cost": 2}}, ["a2"], 2),
        ({"a1": {"children": ["b1"]}, "b1": {"subsumed": True}, "b2": {}}, ["b2", "a1"], 2),
        ({"a1": {"children": ["b1", "b1"], "cost": 0.1}, "b1": {"cost": 0.2}}, ["b1", "a1"], 0.3),
        ({"a1": {}, "a2": {"children": ["b1"], "cost": 3}, "b1": {"cost": -5}}, ["b1", "a2"], -2),
        ({"a1": {"children": ["a1"], "cost": -1}, "a2": {}}, ["a2"], 1),
        (
            {"a1": {"children": ["b1"], "cost": 1e308}, "b1": {"cost": 1e308}},
            ["b1", "a1"],
            2 * 10**308,
        ),
    ],
)
def test_what_the_format_allows(nodes, choices, cost):
    found = eqsat.extract_egraph(egraph(**nodes))
    assert ([*found.choices.values()], found.cost, found.proven_optimal) == (choices, cost, True)


@pytest.mark.parametrize(
    ("content", "message", "shown"),
    [
        ("", "not JSON", ""),
        ('{"nodes": {\n"a": oops}}', "not JSON", "oops"),
        ("[" * 100_000, "nested too deeply", "["),
        ("[]", "not an e-graph", "["),
        ('{"nodes": {"a": {}, "a": {}}}', 'the key "a" twice', '"a"'),
        ({"nodes": {"a1": 3}}, 'needs a string "eclass"', '"a1"'),
        (egraph(a1={}, a2={"children": ["b1"]}), 'child "b1", which is no node', '"b1"'),
        (egraph(a1={"children": ["a"]}), "not of a class", '"a"'),
        (egraph(a1={"children": "a1"}), "must be a list of strings", '"children"'),
        (egraph(a1={"subsumed": "no"}), "must be true or false", '"subsumed"'),
        *[
            (egraph(a1={"cost": 1}, a2={"cost": cost}), '"a2" must be a finite', f'"cost": {text}')
            for cost in [float("nan"), float("inf"), None, "1", True, 10**400]
            for text in [json.dumps(cost)[:9]]
        ],
        (egraph([], a1={}), "no roots", '"root_eclasses"'),
        (egraph("a", a1={}), "must be a list of strings", '"root_eclasses"'),
        (egraph(["a", "é"], a1={}), '"é" has no finite term: no node', '"\\u00e9"'),
        (egraph(a1={"children": ["a1"]}), '"a" has no finite term', '"a"\n'),
        (egraph(a1={"subsumed": True}), '"a" has no finite term', '"a"\n'),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("extractor", ["greedy", "exact"])
def test_bad_input_is_refused_where_it_stands(content, message, shown, extractor, tmp_path):
    path = tmp_path / "e.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    with pytest.raises(eqsat.EqsatError, match=message) as refused:
        eqsat.extract_egraph(path, extractor)
    _, _, column, line = refused.value.diagnostics[0].location
    assert f"{line}\n"[column - 1 :].startswith(shown)


def test_two_products_become_one_in_the_pass_and_in_its_egraph(capsys, tmp_path):
    stats, written = tmp_path / "stats.json", tmp_path / "egraph.json"
    out, err = run(
        capsys, "opt", PRODUCTS, "-eqsat-saturate", *FUSE, "--stats", "--stats-json", stats
    )
    assert out.count("tf.MatMul") == 1
    assert "extracted at cost 108, proven optimal" in err
    assert json.loads(stats.read_text())["extractions"] == [{"cost": 108, "proven_optimal": True}]
    run(capsys, "explain", PRODUCTS, *FUSE, "--egraph", written)
    assert eqsat.extract_egraph(written)[1:] == (108, True)
    assert eqsat.extract_egraph(written, "greedy").cost == 200


@pytest.mark.parametrize("job", ["--partition", "-tf-outside-compiled-to-host-launch"])
def test_only_saturation_has_such_an_egraph(job, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["explain", PRODUCTS, job, "--egraph", str(tmp_path / "e.json")])
    assert "needs that pass" in capsys.readouterr().err
