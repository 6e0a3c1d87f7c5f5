import uuid

import pytest

from support.standins import Rig


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def tag():
    """Leases are machine-wide, so each test's stand-ins need identities of their own."""
    return uuid.uuid4().hex
