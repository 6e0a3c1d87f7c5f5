from support.standins import devices


def test_the_last_report_and_failure_outlive_their_process(project, rig, tag):
    project.configure(devices(tag, allow_reset=False))
    with project.bench(rig.plugins()) as bench:
        assert bench.call("get_last_report").error_type == "report_not_found"
        assert not bench.call("reset").ok
        assert bench.call("say").ok
    later = project.bench(rig.plugins())
    assert later.call("get_last_report")["report"]["tool"] == "say"
    failure = later.call("classify_last_error")
    assert (failure.ok, failure["source_tool"]) == (True, "reset")
    assert failure.error_type == "permission_denied"
    assert "hilgate grant dut.allow_reset" in failure["likely_causes"][0]


def test_a_damaged_report_is_named(project):
    project.write(".hilgate/reports/last-report.json", "[1")
    assert "is no report" in project.bench().call("get_last_report").summary
