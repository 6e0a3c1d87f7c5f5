"""Tcl that reads and writes a halted core's registers, past OpenOCD's copy of them."""

from __future__ import annotations

from hilgate_openocd.tcl import quote

_DCRSR, _DCRDR, _WRITE = 0xE000EDF4, 0xE000EDF8, 1 << 16
# A Cortex-M's registers in the order of their selectors. The next four share selector 20.
_WORDS = (*(f"r{n}" for n in range(13)), "sp", "lr", "pc", "xpsr", "msp", "psp")
_BYTES, _BYTES_SELECTOR = ("primask", "basepri", "faultmask", "control"), 20
_PACKED = "[lindex [get_reg -force pmsk_bpri_fltmsk_ctrl] 1]"
_ALIASES = {"r13": "sp", "r14": "lr", "r15": "pc"}


def read_script(name: str, cortex_m: bool) -> str:
    name = _ALIASES.get(name, name) if cortex_m else name
    if not (cortex_m and name in (*_WORDS, *_BYTES)):
        # Forcing a read would discard a value that set_reg has not written yet.
        return f"lindex [get_reg [list {quote(name)}]] 1"
    if name in _BYTES:
        return f"format %#x [expr {{{_PACKED} >> {8 * _BYTES.index(name)} & 0xFF}}]"
    if name == "xpsr":  # its spelling depends on the version
        return "if {[catch {get_reg -force xPSR} x]} {set x [get_reg -force xpsr]}; lindex $x 1"
    return f"lindex [get_reg -force {name}] 1"


def write_script(name: str, value: int, cortex_m: bool) -> str:
    name = _ALIASES.get(name, name) if cortex_m else name
    if not (cortex_m and name in (*_WORDS, *_BYTES)):
        return f"set_reg [list {quote(name)} {value:#x}]"
    # On a Cortex-M, set_reg changes only OpenOCD's copy, which is lost if it ends.
    if name in _WORDS:
        selector, word = _WORDS.index(name), f"{value:#x}"
    else:
        shift, selector = 8 * _BYTES.index(name), _BYTES_SELECTOR
        word = f"[expr {{{_PACKED} & ~{0xFF << shift:#x} | {(value & 0xFF) << shift:#x}}}]"
    write = f"mww {_DCRDR:#x} {word}; mww {_DCRSR:#x} {_WRITE | selector:#x}"
    return f"{write}; {read_script(name, True)}"
