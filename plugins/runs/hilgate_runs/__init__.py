"""Holding devices across calls, seeing who holds what, and ending a quarantine."""

from hilgate_runs.holding import bench_run_start, bench_run_status, bench_run_stop, release
from hilgate_runs.recovery import hardware_recover, recover
from hilgate_runs.state import hardware_lease_status, status

OPERATIONS = [
    bench_run_start,
    bench_run_stop,
    bench_run_status,
    release,
    hardware_lease_status,
    status,
    hardware_recover,
    recover,
]
