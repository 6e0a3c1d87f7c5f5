"""A Windows job object, which ends a process and all its children when its handle closes."""

from __future__ import annotations

import sys

if sys.platform == "win32":
    import win32api
    import win32con
    import win32job

    class Job:
        def __init__(self, pid: int) -> None:
            self._handle = win32job.CreateJobObject(None, "")
            kind = win32job.JobObjectExtendedLimitInformation
            limits = win32job.QueryInformationJobObject(self._handle, kind)
            flag = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
            limits["BasicLimitInformation"]["LimitFlags"] = flag
            win32job.SetInformationJobObject(self._handle, kind, limits)
            rights = win32con.PROCESS_TERMINATE | win32con.PROCESS_SET_QUOTA
            win32job.AssignProcessToJobObject(
                self._handle, win32api.OpenProcess(rights, False, pid)
            )

        def end(self) -> None:
            win32job.TerminateJobObject(self._handle, 1)
