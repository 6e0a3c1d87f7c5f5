import pytest

from support.debugging import Dut, source


@pytest.fixture
def variables(compile_firmware):
    return compile_firmware(source("variables"))


@pytest.fixture
def dut(project, board, variables):
    return Dut(project, board.probe()).flash(variables).await_change()
