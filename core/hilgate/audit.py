"""The audit chain: one line for each event, each hashed together with the line before it.

A head file beside the chain says where it ends. That exposes a chain that was cut short, and keeps
the cost of a new record independent of the chain's length.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import attrs

from hilgate.files import replace_file, replacing, unique_name
from hilgate.locations import user_name
from hilgate.results import HilError

FORMAT_VERSION = 1
_HEAD_BYTES = 256
_SEAL_BYTES = len(b',"hash":""}\n') + 64


class Link(NamedTuple):
    """A place in the chain: how many records lead up to it, the last hash, the file offset."""

    seq: int = 0
    hash: str = "0" * 64
    offset: int = 0


class Broken(Exception):
    """The message names the record."""


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        if len(value) <= 256:
            return value.hex()
        return {"bytes": len(value), "sha256": hashlib.sha256(value).hexdigest()}
    return attrs.asdict(value, recurse=False) if attrs.has(type(value)) else str(value)  # type: ignore[arg-type]


def _seal(previous: Link, body: bytes) -> tuple[bytes, Link]:
    digest = hashlib.sha256(previous.hash.encode() + body).hexdigest()
    line = b'%s,"hash":"%s"}\n' % (body, digest.encode())
    return line, Link(previous.seq + 1, digest, previous.offset + len(line))


def _follow(previous: Link, line: bytes) -> Link:
    expected, link = _seal(previous, line[:-_SEAL_BYTES])
    if line == expected:
        return link
    try:
        found = json.loads(line)["seq"]
    except (ValueError, LookupError, TypeError, RecursionError):
        found = link.seq
    if found == link.seq:
        raise Broken(f"record {link.seq} was edited")
    raise Broken(f"record {link.seq} was removed or moved: record {found} stands in its place")


class Audit:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "audit.jsonl"
        self._head_path = folder / "audit.head"
        self._quarantine_path = folder / "quarantine.json"

    def append(self, event: str, *, durable: bool = False, **fields: Any) -> Link:
        """Add a record, or raise: with no record there must be no effect."""
        with self._locked() as (head, chain):
            self._refuse_if_quarantined()
            try:
                end, synced = self._checked_end(head, chain)
            except Broken as fault:
                raise self._quarantine(fault) from None
            return self._write(head, chain, end, synced, {"event": event, **fields}, durable)

    def verify(self) -> Link:
        """Check every record, and return the chain's end. A fault starts a quarantine."""
        try:
            with self._locked() as (head, chain):
                self._refuse_if_quarantined()
                end = self._checked_end(head, chain)[0]
            if self._walk(Link(), end.offset) != end:
                raise Broken(f"record {end.seq} is not the one that the head names")
        except Broken as fault:
            raise self._quarantine(fault) from None
        return end

    def records(self) -> Iterator[dict[str, Any]]:
        with contextlib.suppress(FileNotFoundError), self.path.open("rb") as chain:
            yield from (json.loads(line) for line in chain if line.endswith(b"\n"))

    def incident(self) -> dict[str, Any] | None:
        """The standing quarantine's `quarantine_id` and `reason`."""
        try:
            stored = json.loads(self._quarantine_path.read_bytes())
            return {key: stored[key] for key in ("quarantine_id", "reason")}
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError):
            return {"quarantine_id": "damaged", "reason": "the note of its quarantine is damaged"}

    def recover(self, statement: str) -> Path | None:
        """End a quarantine: set the broken chain aside, and start one that names it."""
        with self._locked() as (head, chain):
            if (incident := self.incident()) is None:
                return None
            kept, digest = self.folder / unique_name("broken-audit.jsonl"), hashlib.sha256()
            chain.seek(0)
            with replacing(kept, durable=True) as copy:
                while block := chain.read(1 << 20):
                    copy.write(block)
                    digest.update(block)
            head.seek(0)
            record = {"event": "recovered", **incident, "statement": statement, "kept": kept.name}
            record |= {
                "kept_sha256": digest.hexdigest(),
                "head": head.read().decode("latin-1").strip(),
            }
            chain.truncate(0)
            head.truncate(0)
            self._write(head, chain, Link(), 0, record, durable=True)
            self._quarantine_path.unlink()
            return kept

    @contextlib.contextmanager
    def _locked(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        from filelock import lock_descriptor, unlock_descriptor

        def create(path: str, flags: int) -> int:
            return os.open(path, flags | os.O_CREAT, 0o666)

        try:
            if not self.folder.is_dir():
                self.folder.mkdir(parents=True, exist_ok=True)
            with open(self._head_path, "r+b", 0, opener=create) as head:
                lock_descriptor(head.fileno(), poll_interval=0.001)
                try:
                    with open(self.path, "r+b", 0, opener=create) as chain:
                        yield head, chain
                finally:  # closing is not enough if another thread has forked meanwhile
                    unlock_descriptor(head.fileno())
        except OSError as error:
            raise HilError(
                "audit_unavailable",
                f"The audit chain in {self.folder} cannot be written: {error.strerror or error}.",
                ["The disk is full or the folder is read-only: fix that, then try again."],
            ) from None

    def _write(
        self, head: BinaryIO, chain: BinaryIO, end: Link, synced: int, fields: Any, durable: bool
    ) -> Link:
        record = {"v": FORMAT_VERSION, "seq": end.seq + 1, "time": round(time.time(), 6)}
        who = {"user": user_name(), "pid": os.getpid()}
        text = json.dumps(record | who | fields, separators=(",", ":"), default=_plain)
        line, link = _seal(end, text[:-1].encode())
        chain.seek(end.offset)
        if chain.write(line) != len(line):
            chain.truncate(end.offset)
            raise OSError("the disk is full")
        if durable:
            os.fsync(chain.fileno())
        head.seek(0)
        state = [*link, link.offset if durable else synced, time.time()]
        head.write(json.dumps(state).encode().ljust(_HEAD_BYTES))
        return link

    def _checked_end(self, head: BinaryIO, chain: BinaryIO) -> tuple[Link, int]:
        try:
            return self._find_end(head, chain)
        except Broken:  # a change further up also moves the end, and that is the record to name
            self._walk(Link(), os.fstat(chain.fileno()).st_size)
            raise

    def _find_end(self, head: BinaryIO, chain: BinaryIO) -> tuple[Link, int]:
        """Where the chain ends and how much of it is synced, after mending what a crash left."""
        size, state = os.fstat(chain.fileno()).st_size, head.read(_HEAD_BYTES)
        if not state:
            if size:
                raise Broken("its head file is missing, so the end cannot be checked")
            head.write(json.dumps([*Link(), 0, time.time()]).encode().ljust(_HEAD_BYTES))
            os.fsync(head.fileno())
            return Link(), 0
        try:
            seq, digest, offset, synced, written_at = json.loads(state)
            end = Link(int(seq), bytes.fromhex(digest).hex(), abs(int(offset)))
            synced, written_at = min(abs(int(synced)), end.offset), float(written_at)
        except (ValueError, TypeError, OverflowError):
            raise Broken("its head file was edited") from None
        if size == end.offset:
            return end, synced
        if size < end.offset:
            import psutil

            # Only a power cut can take records, and only those that were not yet synced.
            if size < synced or psutil.boot_time() < written_at:
                raise Broken(f"it was cut short: record {end.seq} should be its last")
        whole = self._walk(end if size > end.offset else Link(), size)
        chain.seek(whole.offset)
        torn = chain.read()
        chain.truncate(whole.offset)
        mended = {"event": "crash_recovered", "torn": torn, "lost": max(0, end.seq - whole.seq)}
        link = self._write(head, chain, whole, synced, mended, durable=True)
        return link, link.offset

    def _walk(self, link: Link, limit: int) -> Link:
        with self.path.open("rb") as chain:
            chain.seek(link.offset)
            while link.offset < limit and (line := chain.readline()).endswith(b"\n"):
                link = _follow(link, line)
        return link

    def _quarantine(self, fault: Broken) -> HilError:
        incident = {"quarantine_id": os.urandom(6).hex(), "reason": str(fault)}
        with contextlib.suppress(OSError):
            replace_file(self._quarantine_path, json.dumps(incident).encode(), durable=True)
        return self._quarantined(incident)

    def _refuse_if_quarantined(self) -> None:
        if incident := self.incident():
            raise self._quarantined(incident)

    def _quarantined(self, incident: dict[str, Any]) -> HilError:
        return HilError(
            "resource_quarantined",
            f"The audit chain {self.path} is broken: {incident['reason']}.",
            ["The chain was changed: the operator must check the bench and run `hilgate recover`."],
            **incident,
        )
