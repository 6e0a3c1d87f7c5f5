"""What all the backends share: connections to the board that their `board` setting names."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from hilgate_sdk import Driver
from hilgate_sim import process
from hilgate_sim.link import Link
from hilgate_sim.settings import folder_of


class SimDevice(Driver):
    _links: tuple[Link, ...] = ()

    @cached_property
    def _folder(self) -> Path:
        return folder_of(self)

    def open(self) -> None:
        self._link = self._connect()

    def close(self) -> None:
        links, self._links = self._links, ()
        for link in links:
            link.close()

    def _connect(self) -> Link:
        self._links += (process.reach(self._folder, self.deadline),)
        return self._links[-1]
