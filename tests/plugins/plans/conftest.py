import pytest

from support.plans import StandInBench


@pytest.fixture
def standin(project, rig, tag):
    return StandInBench(project, rig, tag)
