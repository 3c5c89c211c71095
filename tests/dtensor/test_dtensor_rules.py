import contextlib
import os

import eqsat
from eqsat.egraph.rulefiles import RuleOptions, all_files
from eqsat.egraph.saturation import Statistics, saturate
from tests.dtensor import test_dtensor_functions
from tests.dtensor.cases import ACCEPTED, REFUSED, UNBALANCED
from tests.dtensor.programs import run


def test_every_rule_fires_in_some_test(monkeypatch):
    statistics = Statistics()
    monkeypatch.setattr(
        "eqsat.egraph.saturation.saturate",
        lambda database, ruleset, _: saturate(database, ruleset, statistics),
    )
    for case in [*ACCEPTED.values(), UNBALANCED, *(case for case, _, _ in REFUSED)]:
        with contextlib.suppress(eqsat.EqsatError):
            run(case.text, case.passes, host_mesh=case.host_mesh, diagnostics=[])
    for name, test in vars(test_dtensor_functions).items():
        if name.startswith("test_"):
            test()
    files = [f for f in all_files(RuleOptions()) if os.path.basename(f.path).startswith("dtensor")]
    names = {rule.name for file in files for rule in file.rules}
    assert names
    assert {name for name in names if not statistics.matches[name]} == set()
