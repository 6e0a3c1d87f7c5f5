"""Contract suites for backends. They need the `conformance` extra: pytest and Hypothesis.

Subclass a suite under a name that pytest collects, and override its fixtures.
"""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{module}" for module in ("base", "probe", "transport", "bus"))
)
