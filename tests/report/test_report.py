"""The page of `eqsat partition --report`, and the display in Jupyter."""

import os
import re
import shutil
import subprocess
from collections import Counter
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import eqsat
from benchmarks.shapes import MARK, op, program
from eqsat.cli import main
from eqsat.report.activity import Activity
from eqsat.report.tables import cost_table
from eqsat.report.timeline import Timeline

WORKLOADS = Path(__file__).parents[2] / "examples" / "workloads"
SMALL = [path.stem for path in sorted(WORKLOADS.glob("*.mlir")) if path.stat().st_size < 40_000]
AWKWARD = "</script><img src=x>'\"\\"
AWKWARD_IN_MLIR = "</script><img src=x>'\\22\\\\"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), {}, ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes.update(attributes)

    def handle_data(self, data):
        self.text += data


@cache
def partitioned(name):
    module = eqsat.parse_file(WORKLOADS / f"{name}.mlir")
    return eqsat.partition_module(module, cost_model=eqsat.CostModel(write_back=3))


def chain(round_trips, name="tf.Host"):
    """A program in which each host op needs the answer to the one before."""
    lines = [op("%d0", "tf.Neg", ["%x"])]
    for n in range(round_trips):
        lines += [op(f"%h{n}", name, [f"%d{n}"], MARK), op(f"%d{n + 1}", "tf.Neg", [f"%h{n}"])]
    return program(lines, f"%d{round_trips}")


@pytest.mark.parametrize("name", SMALL)
def test_the_picture_adds_up_to_the_cost_table(name):
    result = partitioned(name)
    for module, traffic in (
        (result.module, result.traffic),
        (result.baseline_module, result.baseline),
    ):
        activity = Activity(module, result.options.model)
        timeline = Timeline(activity.steps, unit=0)
        legs = [arrow.leg for arrow in timeline.arrows]
        assert sum(leg.bytes * leg.transfer.runs for leg in legs) == pytest.approx(traffic.bytes)
        trips = [each.runs for each in activity.transfers if each.kind == "round trip"]
        assert sum(trips) == pytest.approx(traffic.round_trips)
        assert len(timeline.waits) == len(trips)
        drawn = sum(each.end - each.start for each in [*timeline.arrows, *timeline.work["host"]])
        assert drawn == pytest.approx(traffic.cost, abs=1e-5)


def test_the_cost_table_has_every_price():
    """A term that the model gains must not be missing from the table that sums it."""
    variable = "tensor<!tf_type.resource<tensor<4xf32>>>"
    text = program([op("%d", "tf.Neg", ["%x"]), op("%h", "tf.Host", ["%d"], MARK)], "%h")
    assign = f'"tf.AssignVariableOp"(%v, %out) : ({variable}, tensor<4xf32>) -> ()'
    text = text.replace("%p: tensor<i1>", f"%v: {variable}")
    module = eqsat.parse(text.replace("func.return", f"{assign}\nfunc.return"))
    result = eqsat.partition_module(module, cost_model=eqsat.CostModel(write_back=3))
    assert result.baseline.write_backs == 1
    rows = [row.findall("td") for row in ElementTree.fromstring(cost_table(result)).iter("tr")]
    *terms, total = [float(cells[3].text) for cells in rows[1:-1]]
    assert sum(terms) == pytest.approx(total, abs=0.1)
    transfers = Activity(result.baseline_module, result.options.model).transfers
    assert sum(transfer.cost for transfer in transfers) == pytest.approx(total, abs=0.1)


def test_the_device_waits_for_the_whole_of_a_round_trip():
    result = eqsat.partition_module(eqsat.parse(chain(1)))
    timeline = Timeline(Activity(result.module, result.options.model).steps, unit=1)
    _, request, reply, _ = timeline.arrows
    (before, after), (host,), (wait,) = *map(timeline.work.get, ("device", "host")), timeline.waits
    assert (before.end, request.end, host.end) == (request.start, host.start, reply.start)
    assert (wait.start, wait.end, reply.end) == pytest.approx(
        (before.end, after.start, after.start)
    )


@pytest.mark.parametrize(
    ("name", "label"),
    [("loop_steps_with_summaries", "loop, 100 trips"), ("cond_loss_spike_report", "then, 50%")],
)
def test_control_flow_is_marked(name, label):
    assert label in Page(eqsat.html_report(partitioned(name))).text


def test_a_long_program_gives_a_short_page_that_says_what_it_collapsed():
    text = eqsat.html_report(eqsat.partition_module(eqsat.parse(chain(300))))
    assert len(text) < 300_000
    assert re.search(r"Collapsed: in TensorFlow's way, 602 arrows are bundled", Page(text).text)
    assert "277 more transfers" in text


@pytest.mark.parametrize("text", ["module {}", program([], "%x")])
def test_a_module_with_nothing_to_split(text):
    assert Page(eqsat.html_report(eqsat.partition_module(eqsat.parse(text)))).tags["svg"] == 2


def test_users_text_stays_text():
    text = chain(1, f"tf.{AWKWARD_IN_MLIR}").replace('"c"', f'"{AWKWARD_IN_MLIR}"')
    module = eqsat.parse(text, f"{AWKWARD}\udcff\0.mlir")
    for shown in eqsat.html_report(eqsat.partition_module(module)), module._repr_html_():
        page = Page(shown.encode().decode())
        assert f"{AWKWARD}\\udcff\\x00.mlir" in page.text
        assert "tf.</script><img src=x>'" in page.text
        assert not {"script", "img", "link", "src", "href"} & {*page.tags, *page.attributes}


def test_jupyter_shows_modules_and_results():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    result = partitioned("retrieval_code_lookups")
    shown, _ = formatter.format(result)
    assert shown["text/plain"] == result.table()
    assert Page(shown["text/html"]).tags["svg"] == 2
    shown, _ = formatter.format(module := eqsat.parse(chain(1)))
    assert shown["text/plain"] == eqsat.print_module(module).rstrip()
    assert shown["text/plain"] in Page(shown["text/html"]).text
    shown, _ = formatter.format(eqsat.parse(chain(300)))
    assert "300 of 609 lines" in shown["text/plain"]


BROWSER = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
# The page forbids scripts, so it is measured from a page around it.
PROBE = """<iframe src="report.html" width="1100" height="2000" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const right = element => element.getBoundingClientRect().right;
  const [theirs, ours] = all('svg');
  const end = svg => Math.max(...[...svg.querySelectorAll('.bar')].map(right));
  document.body.textContent = [
    'waits ' + [theirs, ours].map(svg => svg.querySelectorAll('.wait').length),
    'shorter ' + (end(ours) < 0.7 * end(theirs) && end(theirs) <= right(theirs)),
    'fill ' + getComputedStyle(all('.bar.device rect')[0]).fill,
    'overflow ' + (page.documentElement.scrollWidth > 1100),
    'foreign ' + all('script, img').length,
    'title ' + all('h1')[0].textContent,
  ].join('; ')"></iframe>"""


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_the_page_in_a_browser(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"{AWKWARD}.mlir"
    Path(name).parent.mkdir()
    shutil.copy(WORKLOADS / "retrieval_code_lookups.mlir", name)
    assert main(["partition", name, "--report", "report.html"]) == 0
    Path("probe.html").write_text(PROBE)
    flags = [
        *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
        *["--disable-background-networking", "--disable-component-update"],
        *["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"],
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [BROWSER, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert Page(done.stdout).text.strip().split("; ") == [
        "waits 8,2",
        "shorter true",
        "fill rgb(47, 102, 196)",
        "overflow false",
        "foreign 0",
        f"title {name}",
    ]
