import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hilgate_sdk import Bench
from hilgate_sdk.run_report import content_sha256


@pytest.fixture
def elsewhere(standin, tmp_path):
    """A bench with no config and no audit chain, as on a reviewer's machine."""
    (tmp_path / "laptop").mkdir()
    with Bench.open(workspace=tmp_path / "laptop", plugins=standin.plugins) as bench:
        yield bench


def verify(bench, report):
    return bench.call("evidence_verify", {"report": str(report)})


def forge(path, edit):
    """Edit a report as one who knows how to compute its hash."""
    report = json.loads(path.read_text())
    edit(report)
    report["seal"]["sha256"] = content_sha256(report)
    path.write_text(json.dumps(report))


def measuring(report):
    return report["steps"][2]["steps"][1]


def turn_green(report):
    report.update(outcome="success", error=None, exit_code=0)
    for step in (report["steps"][2], measuring(report)):
        step["verdict"] = "passed"
        step["executions"][-1]["result"]["ok"] = True


@pytest.mark.parametrize(("answers", "outcome"), [((25, 26), "success"), ((25, 31), "failure")])
def test_true_evidence_holds_here_and_elsewhere(
    standin, measure, bundle, elsewhere, answers, outcome
):
    result = measure(*answers)
    for report in (result["report_path"], ".hilgate/reports/last-report.json"):
        here = verify(standin.bench, report)
        assert (here["outcome"], here["replayed"], here["audit_chain"]) == (outcome, 2, "matches")
    moved = bundle(result).rename(standin.project.root.parent / "down loaded é")
    there = verify(elsewhere, moved)
    assert (there["replayed"], there["audit_chain"]) == (2, "not_available")


def test_a_results_report_path_works_from_any_folder(standin, measure, monkeypatch, home):
    result = measure(25)
    monkeypatch.chdir(home)
    assert verify(standin.bench, result["report_path"]).ok


def test_a_report_saved_with_other_line_endings_still_holds(measure, bundle, elsewhere):
    path = bundle(measure(25)) / "report.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert verify(elsewhere, path).ok


def test_any_edit_breaks_the_seal(measure, bundle, elsewhere):
    path = bundle(measure(25)) / "report.json"
    path.write_text(path.read_text().replace("app.bin", "new.bin"))
    result = verify(elsewhere, path)
    assert (result.error_type, result.exit_code) == ("evidence_invalid", 1)
    assert "The report was edited" in result.summary


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (turn_green, "Step 3.2, iteration 2, is reported as passed, which its capture does not"),
        (lambda r: r.update(outcome="success", error=None, exit_code=0), "marked as passed"),
        (lambda r: r.update(outcome="success"), "marked as passed"),
        (lambda r: measuring(r).update(verdict="passed"), "its results contradict"),
        (
            lambda r: (turn_green(r), measuring(r)["arguments"]["range"].update(max="40")),
            "Step 3.2 in the report is not the one in the plan",
        ),
        (lambda r: r["steps"].pop(), "Step 3 in the report is not the one in the plan"),
        (
            lambda r: (turn_green(r), measuring(r)["executions"][-1]["result"].pop("judged")),
            "cannot be judged again",
        ),
        (lambda r: (turn_green(r), r["captures"].clear()), "cannot be judged again"),
    ],
)
def test_a_forged_verdict_is_caught_with_no_chain(measure, bundle, elsewhere, edit, problem):
    path = bundle(measure(25, 31)) / "report.json"
    forge(path, edit)
    assert problem in verify(elsewhere, path).summary


def test_an_edited_or_missing_capture_or_plan_is_caught(measure, bundle, elsewhere):
    out = bundle(measure(25, 26))
    [log], [plan] = out.glob("logs/*.jsonl"), out.glob("logs/*.yaml")
    for file in (log, plan):
        original = file.read_bytes()
        file.write_bytes(original + b"\n")
        assert "does not have the recorded hash" in verify(elsewhere, out).summary
        file.unlink()
        assert "does not exist" in verify(elsewhere, out).summary
        file.write_bytes(original)
    assert verify(elsewhere, out).ok


def test_only_the_chain_exposes_a_forgery_of_all_the_files(standin, measure, bundle, elsewhere):
    out = bundle(measure(25, 31))
    [log] = out.glob("logs/*.jsonl")
    log.write_bytes(log.read_bytes().replace(b'"31"', b'"21"'))
    digest = hashlib.sha256(log.read_bytes()).hexdigest()
    forge(out / "report.json", lambda r: (turn_green(r), r["captures"][0].update(sha256=digest)))
    assert "only the files' own agreement" in verify(elsewhere, out).summary
    assert "the audit chain holds another report" in verify(standin.bench, out).summary


def test_a_report_of_this_project_must_be_in_its_chain(standin, measure):
    path = standin.project.root / measure(25)["report_path"]
    forge(path, lambda r: (r.update(run="run-" + "0" * 16), r["seal"].update(hash="0")))
    assert "has no such run" in verify(standin.bench, path).summary


def test_a_report_from_before_a_recovery_is_told_why_it_does_not_hold(standin, measure):
    path, chain = standin.project.root / measure(25)["report_path"], standin.project.audit()
    chain.path.write_bytes(b"")
    assert "is broken" in verify(standin.bench, path).summary
    chain.recover("checked")
    result = verify(standin.bench, path)
    assert (result.ok, "before a recovery" in result.summary) == (False, True)


def test_a_broken_chain_is_named(standin, measure):
    result, chain = measure(25), standin.project.audit().path
    chain.write_bytes(chain.read_bytes().replace(b'"restart"', b'"restort"', 1))
    assert "record 2 was edited" in verify(standin.bench, result["report_path"]).summary


def test_a_log_that_went_on_after_the_run_holds_up_to_its_end(standin, measure, rig):
    standin.bench.call("listen", {"port_id": "uart"})
    result = measure(25)
    standin.bench.call("tell", {"port_id": "uart", "text": "later"})
    assert verify(standin.bench, result["report_path"])["replayed"] == 1
    log = standin.project.root / standin.report(result)["captures"][0]["path"]
    log.write_bytes(log.read_bytes().replace(b'"25"', b'"26"'))
    assert "was edited" in verify(standin.bench, result["report_path"]).summary


def test_files_that_changed_since_the_run_are_named(standin, measure):
    result = measure(25)
    standin.project.write("app.bin", "rebuilt")
    checked = verify(standin.bench, result["report_path"])
    assert checked.ok
    assert checked["warnings"] == ["app.bin in this folder is not the file that the run used."]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "not a JSON object"),
        ('{"ok": false, "summary": "The plan did not load."}', "The plan did not load."),
        ('{"format": "hilgate-run", "version": 2}', "reads version 1"),
        ('{"format": "hilgate-run", "version": 1}', "run: is required"),
        ('{"outcome": "success", "outcome": "failure"}', "given twice"),
    ],
    ids=range(7),
)
def test_what_is_no_report_is_refused_with_the_reason(standin, text, reason):
    result = verify(standin.bench, standin.project.write("r.json", text))
    assert (result.error_type, result.exit_code) == ("report_invalid", 2)
    assert reason in result.summary


def places(value, path=()):
    inner = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if type(value) is list
        else ()
    )
    for key, item in inner:
        yield (*path, key)
        yield from places(item, (*path, key))


def test_no_edit_passes_or_gives_a_traceback(measure, bundle, elsewhere, tmp_path):
    out = bundle(measure(25, 31))
    original = (out / "report.json").read_text()
    odd = [None, -1, 0, 1e308, 10**400, "", "\0\ud800", "../..", [], [7], {}, {"a": 1}, True]

    @settings(max_examples=150)
    @given(st.sampled_from(list(places(json.loads(original)))), st.sampled_from(odd))
    def edit(path, value):
        report = parent = json.loads(original)
        for key in path[:-1]:
            parent = parent[key]
        unchanged = json.dumps(parent[path[-1]]) == json.dumps(value)
        parent[path[-1]] = value
        (out / "report.json").write_text(json.dumps(report))
        result = elsewhere.call("run_evidence", {"report": str(out), "out": str(tmp_path / "b")})
        if not unchanged and path[0] != "seal":
            assert result.error_type in ("evidence_invalid", "report_invalid"), result

    edit()
