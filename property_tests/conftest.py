"""A run of the whole test suite fails if some built-in rule never matched in it."""

import os
import tempfile
from functools import partial
from pathlib import Path

import pytest

from eqsat.egraph import worker
from eqsat.egraph.database import Database
from eqsat.egraph.rulefiles import RuleOptions, all_files
from property_tests.firing import recording, saturate_recording


class RuleCoverage:
    def __init__(self, config):
        self.config = config
        self.fired = set()
        self.idle = []
        self.patch = pytest.MonkeyPatch()

    def pytest_sessionstart(self):
        handle, self.log = tempfile.mkstemp(prefix="fired-rules-")
        os.close(handle)
        self.patch.setattr(Database, "command", recording(self.log))
        self.patch.setattr(worker, "_saturate", partial(saturate_recording, self.log))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self.fired.update(getattr(node, "workeroutput", {}).get("fired_rules", ()))

    def pytest_sessionfinish(self, session):
        self.patch.undo()
        self.fired.update(Path(self.log).read_text(encoding="utf-8").splitlines())
        os.remove(self.log)
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["fired_rules"] = sorted(self.fired)
        elif session.exitstatus in (0, 1) and self._ran_everything(session):
            self.idle = [
                f"{file.locate(rule.start)}: {rule.name}"
                for file in all_files(RuleOptions())
                for rule in file.rules
                if rule.name not in self.fired
            ]
            if self.idle:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        if self.idle:
            terminalreporter.section("FAILED: rules that no test made fire", red=True)
            terminalreporter.line("\n".join(self.idle))

    def _ran_everything(self, session):
        config = self.config
        filters = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "collectonly")
        if session.shouldfail or any(config.getoption(name, None) for name in filters):
            return False
        asked = [Path(config.invocation_params.dir, each).resolve() for each in config.args]
        suites = [(config.rootpath / each).resolve() for each in config.getini("testpaths")]
        return all(any(suite.is_relative_to(path) for path in asked) for suite in suites)


def pytest_configure(config):
    config.pluginmanager.register(RuleCoverage(config))
