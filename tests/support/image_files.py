"""Small ELF and Intel HEX files, made byte by byte."""

import struct

FLASH = 0x08000000


def record(kind, offset, data=b""):
    body = bytes([len(data), offset >> 8, offset & 0xFF, kind]) + data
    return f":{body.hex().upper()}{-sum(body) & 0xFF:02X}"


def hex_file(*ranges, before_end=()):
    """Each range is (address, bytes)."""
    lines, upper = [], None
    for address, data in ranges:
        for offset in range(0, len(data), 16):
            at = address + offset
            if at >> 16 != upper:
                upper = at >> 16
                lines.append(record(4, 0, upper.to_bytes(2, "big")))
            lines.append(record(0, at & 0xFFFF, data[offset : offset + 16]))
    return "\n".join([*lines, *before_end, record(1, 0), ""])


def load(address, data, runs_at=None, memory_size=None):
    return address, data, runs_at or address, memory_size or len(data)


def elf_file(*loads, order="<", kind=2):
    """A 32-bit program with these segments and no section table."""
    ident = b"\x7fELF\x01" + (b"\x01" if order == "<" else b"\x02") + b"\x01"
    fields = (ident, kind, 40, 1, 0, 52, 0, 0, 52, 32, len(loads), 40, 0, 0)
    content, body = struct.pack(f"{order}16sHHIIIIIHHHHHH", *fields), b""
    for address, data, runs_at, memory_size in loads:
        offset = 52 + 32 * len(loads) + len(body)
        header = (1, offset, runs_at, address, len(data), memory_size, 5, 4)
        content, body = content + struct.pack(f"{order}8I", *header), body + data
    return content + body
