import pytest

from support.plans import StandInBench


@pytest.fixture
def standin(project, rig, tag):
    return StandInBench(project, rig, tag)


@pytest.fixture
def measure(standin):
    """Runs a plan in which the board gives these answers, and 20 to 30 passes."""

    def run(*answers, head=""):
        standin.answer(b"ask", answers)
        steps = f"""
        - {{device: uart, action: listen}}
        - {{action: restart}}
        - action: repeat
          count: {len(answers)}
          steps:
            - {{device: uart, action: tell, text: ask}}
            - {{device: uart, action: measure, range: {{min: 20, max: 30}}}}
        """
        return standin.run(steps, head)

    return run


@pytest.fixture
def bundle(standin):
    def write(result):
        out = standin.project.root.parent / "evidence"
        arguments = {"report": result["report_path"], "out": str(out)}
        standin.bench.call("run_evidence", arguments).require()
        return out

    return write
