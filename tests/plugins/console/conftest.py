import pytest

from hilgate_sdk import Journal, structure
from support.ports import plugged


@pytest.fixture
def pty():
    with plugged() as made:
        yield made


class Port:
    """An open port. Each step that leaves a verdict is also replayed from its log."""

    def __init__(self, project, pty, fail_on=(), clear_buffer=True, **settings):
        project.configure({"uart": pty.entry(**settings)})
        self.project, self.bench = project, project.bench()
        opening = {"fail_on": list(fail_on), "clear_buffer": clear_buffer}
        self.bench.call("uart_open", opening).require()

    def __call__(self, name, **arguments):
        result = self.bench.call(name, arguments)
        assert result.error_type != "internal_error", result
        if "judged" in result and result.exit_code in (0, 3):
            operation = self.bench.operations[name]
            log = (self.project.root / result["log_path"]).read_bytes()
            journal = Journal.from_log(log.splitlines())
            step = structure(arguments, operation.arguments)
            assert operation.replay(step, result, journal) == result.ok
            journal.close()
        return result

    def meets(self, **comparator):
        result = self("uart_read", comparator=comparator, timeout_s=20)
        assert result.ok, result
        return result

    def misses(self, **comparator):
        result = self("uart_read", comparator=comparator, timeout_s=0.1)
        assert result.error_type == "comparator_unmet", result
        return result


@pytest.fixture
def open_port(project, pty):
    return lambda **options: Port(project, pty, **options)


@pytest.fixture
def port(open_port):
    return open_port()
