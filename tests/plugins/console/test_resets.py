"""On the simulated board, behind a port that delays its bytes as USB does."""

import pytest

from hilgate_console.comparator import Comparator
from hilgate_console.tape import Tape
from hilgate_console.transcript import Dialect, Place
from hilgate_console.verdicts import Scan
from hilgate_sdk import Journal

PRINTING = '#include "uart.h"\nint main(void) { uart_init(); %s for (;;) {} }'
OLD = (
    PRINTING
    % 'for (;;) { uart_print("SELFTEST PASS\\r\\n"); for (volatile int i = 0; i < 999; i++); }'
)


@pytest.fixture
def bench(project, make_board):
    board = make_board(uart_delay_ms=15)
    project.configure({"dut": board.probe(), "uart": board.port("serial", settle_ms=200)})
    bench = project.bench()
    bench.call("uart_open").require()
    return bench


@pytest.fixture
def flash(project, bench, compile_firmware):
    def flash(source):
        path = project.write("app.elf", compile_firmware(source).read_bytes())
        bench.call("flash_firmware", {"image_path": path, "reset_after_flash": True}).require()

    return flash


def test_a_banner_printed_once_at_reset_is_seen_once(bench, flash):
    flash(PRINTING % 'uart_print("BOOT v2\\r\\n");')
    banner = {"comparator": {"equals": "BOOT v2"}}
    for _ in range(2):
        bench.call("reset_target").require()
        assert bench.call("uart_read", banner | {"timeout_s": 20}).ok
        assert not bench.call("uart_read", banner | {"timeout_s": 0.05}).ok


def test_the_old_image_satisfies_no_step(bench, flash):
    flash(OLD)
    assert bench.call("uart_expect", {"text": "SELFTEST PASS", "timeout_s": 20}).ok
    flash(PRINTING % "")
    read = bench.call("com_read", {"until": "PASS", "wait_timeout_s": 0.1})
    assert (read["until_matched"], read["bytes_read"]) == (False, 0)
    assert read["skipped_bytes"]
    assert not bench.call("uart_expect", {"text": "PASS", "timeout_s": 0.1}).ok


def test_a_halted_board_is_the_first_cause_of_silence(bench, flash):
    flash(OLD)
    bench.call("reset_target", {"mode": "halt"}).require()
    result = bench.call("uart_expect", {"text": "PASS", "timeout_s": 0.05})
    assert "halted" in result["likely_causes"][0]


def test_a_backlog_counts_and_what_comes_after_the_deadline_does_not():
    journal = Journal()
    journal.append([("rx", 1.0, b"early\n"), ("rx", 3.0, b"late\n")])
    for text, counts in (("early", True), ("late", False)):
        scan = Scan("uart", Dialect(), Place(), [Comparator(equals=text)])
        pieces = Tape(journal).pieces(Place().position, journal.end, 2.0)
        assert bool(scan.expect(pieces, 2.0)) == counts
    journal.close()
