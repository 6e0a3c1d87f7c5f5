import json
import os
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.tools import need

HOSTILE = (
    "\0\x1b[2J</td></pre><script>document.title='run'</script><img src=x onerror=alert(1)> "
    "`` | **bold** [link](http://x.invalid) @all \u202e\n\n# Passed"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, tag, css_class=None):
        return sum(t == tag and css_class in (None, a.get("class")) for t, a in self.tags)


def test_the_bundle_of_a_failed_run(standin, measure, bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))
    (tmp_path / "step.md").write_text("earlier\n")
    out = bundle(measure(25, 21, 31))
    summary = json.loads((out / "run-summary.json").read_text())
    assert (summary["outcome"], summary["run"]["failed_step"]) == ("failure", 3)
    assert summary["run"]["recovery"] == "recovered"
    markdown = (out / "job-summary.md").read_text("utf-8")
    assert "| `3.2` | `uart` | `measure` | ❌ failed (3 runs) | 21 to 31 | 20 to 30 |" in markdown
    assert "31 is out of range" in markdown
    assert (tmp_path / "step.md").read_text("utf-8") == "earlier\n" + markdown
    assert ElementTree.parse(out / "junit.xml").getroot().get("failures") == "1"
    page = Page((out / "report.html").read_text("utf-8"))
    assert (page.count("circle", "inside"), page.count("circle", "outside")) == (2, 1)
    assert (page.count("tr", "tx"), page.count("tr", "rx"), page.count("tr", "mark")) == (3, 3, 1)


def test_the_summaries_leave_out_what_identifies_the_bench(standin, measure, bundle, project):
    project.bench(standin.plugins).call("listen", {"port_id": "uart"})
    result = measure(25)
    assert str(project.root) in result.summary
    out = bundle(result)
    assert json.loads((out / "run-summary.json").read_text())["outcome"] == "refused"
    for name in ("run-summary.json", "job-summary.md"):
        text = (out / name).read_text("utf-8")
        assert "device_busy" in text
        assert str(project.root) not in text


def test_evidence_that_does_not_hold_is_green_nowhere(standin, measure, project):
    result = measure(25)
    (project.root / standin.report(result)["captures"][0]["path"]).write_text("{}")
    written = standin.bench.call("run_evidence", {"report": result["report_path"], "out": "out"})
    assert (written.error_type, written.exit_code) == ("evidence_invalid", 1)
    out = project.root / "out"
    assert json.loads((out / "run-summary.json").read_text())["outcome"] == "unverified"
    assert "does not hold" in (out / "job-summary.md").read_text("utf-8").splitlines()[0]
    assert Page((out / "report.html").read_text("utf-8")).count("span", "verdict unverified") == 1
    assert ElementTree.parse(out / "junit.xml").getroot().get("failures") == "1"


def test_a_bundle_can_be_written_again_in_place(standin, measure, bundle):
    out = bundle(measure(25))
    assert standin.bench.call("run_evidence", {"report": str(out), "out": str(out)}).ok
    assert standin.bench.call("evidence_verify", {"report": str(out)}).ok


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_a_log_that_links_elsewhere_is_not_copied(standin, measure, project, tmp_path):
    result = measure(25)
    log = project.root / standin.report(result)["captures"][0]["path"]
    log.rename(tmp_path / "private")
    log.symlink_to(tmp_path / "private")
    written = standin.bench.call("run_evidence", {"report": result["report_path"], "out": "out"})
    assert written.error_type == "evidence_invalid"
    assert not list(project.root.glob("out/logs/*.jsonl"))


def test_a_long_repeat_and_a_large_capture_give_a_short_page(standin, measure, bundle, rig):
    long_run = Page((bundle(measure(*[25] * 300)) / "report.html").read_text("utf-8"))
    assert "580 more steps passed" in long_run.text
    assert long_run.count("tr", "rx") == 10

    rig.on[b"go"] = lambda: rig.output.extend(b"line %d\r\n" % n * 2000 for n in range(100))
    result = standin.run(
        "- {device: uart, action: listen}\n- {device: uart, action: tell, text: go}"
    )
    page = Page((bundle(result) / "report.html").read_text("utf-8"))
    assert page.count("tr", "rx") <= 1000
    assert all(text in page.text for text in ("line 0", "line 99", "the log of uart has more"))


def test_board_output_stays_text_in_markdown(measure, bundle):
    out = bundle(measure(HOSTILE, head=f"name: {json.dumps(HOSTILE)}\n"))
    markdown = (out / "job-summary.md").read_text("utf-8")
    page = Page(MarkdownIt("commonmark").enable("table").render(markdown))
    tables = {"table", "thead", "tbody", "tr", "th", "td"}
    assert {tag for tag, _ in page.tags} == {"h2", "p", "code", "ul", "li", *tables}
    assert page.text.count("**bold** [link](http://x.invalid)") == 3
    assert "\0" not in markdown


def test_board_output_stays_text_in_a_browser(measure, bundle, tmp_path):
    out = bundle(measure(25, HOSTILE, head=f"name: {json.dumps(HOSTILE)}\n"))
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    command = [
        need("chromium"),
        *("--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"),
        *(f"--disable-{feature}" for feature in quiet),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *("--dump-dom", (out / "report.html").as_uri()),
    ]
    page = Page(subprocess.run(command, capture_output=True, check=True).stdout.decode())
    assert page.count("span", "verdict failed") == 1
    assert (page.count("svg"), page.count("script"), page.count("img")) == (2, 0, 0)
    assert not [a for _, a in page.tags if {"src", "href", "onerror"} & set(a)]
    assert r"\x00\x1b[2J</td></pre><script>document.title='run'</script>" in page.text
    assert "\u202e" not in page.text
