name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.13"]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # As root on Debian, the script installs the real tools, and tests can act as two users.
    container:
      image: python:${{ matrix.python }}-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
      - run: scripts/demo

  # Only what needs no pty, no signal and no outside tool.
  portable:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install --editable ".[conformance]" jsonschema pytest-timeout
      - run: hilgate demo
      - run: >-
          python -m pytest
          tests/core/test_audit.py
          tests/core/test_capture.py
          tests/core/test_gate.py
          tests/core/test_leases.py
          tests/plugins/runs
          tests/sdk/test_schema.py
          tests/sdk/test_text.py
