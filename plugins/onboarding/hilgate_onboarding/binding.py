"""Binding the entries of an existing config to an attached board.

An entry that names hardware keeps it, or its permissions would move to another device. Only the
operator can `rebind` it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from hilgate_onboarding import editing
from hilgate_onboarding.discovery import SELECTORS, Board, Keys, is_placeholder, names
from hilgate_sdk import Call, Driver, Found, HilError, Probe, Transport

Sightings = Mapping[str, Found]  # one piece of hardware, by the backends that see it


@attrs.define
class Adoption:
    """What binding a board would do to each entry."""

    changes: dict[editing.Key, Any] = attrs.Factory(dict)
    carried: list[str] = attrs.Factory(list)
    already_current: list[str] = attrs.Factory(list)
    kept: list[str] = attrs.Factory(list)  # bound to other hardware
    unavailable: list[str] = attrs.Factory(list)  # placeholders that stay

    @property
    def on_the_board(self) -> list[str]:
        return [*self.carried, *self.already_current]


def adopt(
    call: Call,
    board: Board,
    debugger_id: str | None = None,
    com_port_id: str | None = None,
    *,
    rebind: bool = False,
    port_vouched_for: bool = False,
) -> Adoption:
    """`port_vouched_for` is the operator's word that the port's entry is meant for this board."""
    binder = _Binder(call, rebind)
    adoption, all_probes = binder.adoption, binder.entries(Probe)
    probes, ports = binder.entries(Probe, debugger_id), binder.entries(Transport, com_port_id)
    binder.bind(Probe, board.probe, probes)

    def is_of_this_board(port: str) -> bool:
        if debugger := call.config.devices[port].settings.debugger:
            return debugger in adoption.on_the_board
        # Among several boards, its permissions may have been granted for another one.
        return len(all_probes) <= 1 or bool(adoption.carried) or port_vouched_for

    if adoption.on_the_board or not all_probes:
        binder.bind(Transport, board.port, list(filter(is_of_this_board, ports)))
    for name in (*probes, *ports):
        if name not in adoption.on_the_board:
            stays_open = is_placeholder(call.config.devices[name])
            (adoption.unavailable if stays_open else adoption.kept).append(name)
    return adoption


def mismatch(board: Board, **fields: Any) -> HilError:
    summary = f"The config names other hardware than the attached {board}, so nothing changed."
    hint = "To move this project to that board, the operator can run `hilgate init --force`."
    return HilError("hardware_mismatch", summary, [hint], **fields)


class _Binder:
    def __init__(self, call: Call, rebind: bool) -> None:
        self.adoption = Adoption()
        self._config, self._written = call.config, editing.written(call)["devices"]
        self._rebind = rebind

    def entries(self, interface: type[Driver], only: str | None = None) -> list[str]:
        if only is not None:
            return [self._config.select(interface, only).name]
        return [n for n in self._written if issubclass(self._config.devices[n].driver, interface)]

    def bind(self, interface: type[Driver], hardware: Sightings, entries: list[str]) -> None:
        """Give the hardware to one of these entries, unless any entry has it already."""
        if owners := self._owners(interface, hardware):
            self.adoption.already_current += [name for name in entries if name in owners]
            return
        placeholders = [name for name in entries if is_placeholder(self._config.devices[name])]
        candidates = placeholders or (entries if self._rebind else [])
        if hardware and len(candidates) > 1:
            summary = f"The board could be any of {', '.join(candidates)}."
            raise HilError("ambiguous_hardware", summary, ["Name the entry to bind."])
        for name in candidates:
            sighting = _fitting(self._written[name], hardware)
            if sighting and self._config.devices[name].settings.suits(sighting):
                stale = dict.fromkeys(key for key in SELECTORS if key in self._written[name])
                for key, value in {**stale, **sighting.settings}.items():
                    self.adoption.changes["devices", name, key] = value
                self.adoption.carried.append(name)

    def _owners(self, interface: type[Driver], hardware: Sightings) -> list[str]:
        # A probe and its port have one serial number, so neither claims the other.
        counterparts = self.entries(Transport if interface is Probe else Probe)
        return [
            name
            for name, keys in self._written.items()
            if name not in counterparts and any(names(keys, each) for each in hardware.values())
        ]


def _fitting(keys: Keys, hardware: Sightings) -> Found | None:
    """The sighting by this entry's backend, unless the entry describes another kind of adapter."""
    sighting = hardware.get(keys["plugin"])
    if sighting is None or not any(sighting.settings.get(key) for key in SELECTORS):
        return None
    described = {k: v for k, v in sighting.settings.items() if k in keys and k not in SELECTORS}
    return sighting if all(keys[k] == str(v) for k, v in described.items()) else None
