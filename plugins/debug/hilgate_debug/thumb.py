"""Just enough of the Thumb instruction set to follow a call that ended in a jump."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping

from hilgate_sdk.symbols.elf import Elf, Symbol

MAX_FUNCTIONS = 16
_LR = 14


def tail_jumps(elf: Elf, returns_to: int, registers: Mapping[int, int], to: int) -> list[int]:
    """The jumps that can have led to `to`, in the function whose call returns to `returns_to`.

    A function that ends by calling a pointer jumps there, and so leaves no trace on the stack.
    """
    call = _halfwords(elf, returns_to - 4, 4)
    is_call = len(call) == 2 and call[0] >> 11 == 0b11110 and call[1] & 0xD000 == 0xD000
    starts = [returns_to + _long_offset(*call)] if is_call else []
    jumps = []
    for start in starts:  # which grows
        function = elf.symbol_at(start, "function")
        for address, first, second in _instructions(elf, function) if function else ():
            if first & 0xFF87 == 0x4700:  # bx
                if (number := first >> 3 & 0xF) != _LR and registers.get(number, ~to) | 1 == to | 1:
                    jumps.append(address)
            elif (next_start := _branch(address, first, second)) and next_start not in starts:
                callee = elf.symbol_at(next_start, "function")
                if callee and callee.address == next_start and len(starts) < MAX_FUNCTIONS:
                    starts.append(next_start)
    return jumps


def _halfwords(elf: Elf, address: int, size: int) -> tuple[int, ...]:
    for piece in elf.pieces:
        if piece.address <= address and address + size <= piece.end:
            return struct.unpack_from(f"<{size // 2}H", piece.data, address - piece.address)
    return ()


def _instructions(elf: Elf, function: Symbol) -> Iterator[tuple[int, int, int]]:
    halfwords = enumerate(_halfwords(elf, function.address, function.size))
    for index, first in halfwords:
        second = next(halfwords, (0, 0))[1] if first >> 11 >= 0b11101 else 0
        yield function.address + 2 * index, first, second


def _branch(address: int, first: int, second: int) -> int | None:
    if first >> 11 == 0b11100:
        return address + 4 + 2 * ((first & 0x3FF) - (first & 0x400))
    if first >> 11 == 0b11110 and second & 0xD000 == 0x9000:
        return address + 4 + _long_offset(first, second)
    return None


def _long_offset(first: int, second: int) -> int:
    sign = first >> 10 & 1
    high, low = (1 ^ second >> bit & 1 ^ sign for bit in (13, 11))
    return (high << 23 | low << 22 | (first & 0x3FF) << 12 | (second & 0x7FF) << 1) - (sign << 24)
