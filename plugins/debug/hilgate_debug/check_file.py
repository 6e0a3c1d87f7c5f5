"""Reading a check file: conditions on variables, memory and registers, in TOML."""

from __future__ import annotations

from typing import Any, Literal

import attrs
import tomlkit

from hilgate_debug.arguments import Comparison, Expected, register_name
from hilgate_debug.expressions import parse
from hilgate_sdk import Invalid, field, structure, suggest

FORMAT_VERSION = 1
MAX_BYTES = 256 << 10
MAX_CHECKS = 1000


@attrs.frozen(kw_only=True)
class Claim(Comparison):
    changes: bool | None = field("Whether it changes while it is watched.", None)
    watch_ms: int | None = field("How long it is watched.", None, minimum=1, maximum=600_000)

    @property
    def expected(self) -> Expected | None:
        if self.equals is None and self.range is None:
            return None
        return Expected(equals=self.equals, range=self.range, mask=self.mask, signed=self.signed)


@attrs.frozen(kw_only=True)
class Condition(Claim):
    name: str | None = field("What to call it.", None)
    symbol: str | None = field("A variable, or an SVD register or field.", None)
    address: int | None = field("An address.", None, minimum=0, maximum=(1 << 64) - 1)
    size: Literal[1, 2, 4, 8] | None = field("How many bytes are at the address.", None)
    register: str | None = field("A core register.", None)
    variants: dict[str, Claim] = field("What differs in each variant.", attrs.Factory(dict))

    def __attrs_post_init__(self) -> None:
        if [self.symbol, self.address, self.register].count(None) != 2:
            raise Invalid("needs one of symbol, address or register")
        if self.size and self.address is None:
            raise Invalid("goes with address", "size")
        if self.symbol is not None:
            parse(self.symbol, "symbol")
        if self.register is not None:
            register_name(self.register, "register")

    @property
    def subject(self) -> str:
        return self.symbol or self.register or f"{self.address:#010x}"

    def under(self, variant: str | None) -> Condition:
        """With that variant's values. Raises `Invalid` unless that leaves something to judge."""
        own = self.variants.get(variant or "", Claim())
        values = attrs.asdict(own, recurse=False, filter=lambda _, given: given is not None)
        if own.range is not None:
            values = {"equals": None, "mask": None, **values}
        elif own.equals is not None:
            values = {"range": None, **values}
        chosen = attrs.evolve(self, **values)
        if chosen.expected is None and chosen.changes is None:
            if self.variants and not values:
                raise Invalid(f"has values only for the variants {', '.join(self.variants)}")
            raise Invalid("needs equals, range or changes")
        if chosen.changes is None and chosen.watch_ms:
            raise Invalid("goes with changes", "watch_ms")
        if chosen.changes is not None and self.register:
            raise Invalid("cannot apply to a register, which is read from a halted core", "changes")
        return chosen


@attrs.frozen(kw_only=True)
class CheckFile:
    version: int = field("The format of this file.", FORMAT_VERSION)
    check: tuple[Condition, ...] = field("The conditions.", minimum=1, maximum=MAX_CHECKS)

    def __attrs_post_init__(self) -> None:
        if self.version != FORMAT_VERSION:
            raise Invalid(f"this release reads version {FORMAT_VERSION}", "version")

    def conditions(self, variant: str | None, project_variants: list[str]) -> list[Condition]:
        named = {name for condition in self.check for name in condition.variants}
        if variant is not None and variant not in {*named, *project_variants}:
            known = {*named, *project_variants}
            raise Invalid(f"there is no variant '{variant}'; {suggest(variant, known)}")
        chosen = []
        for index, condition in enumerate(self.check):
            try:
                for name in condition.variants:
                    if project_variants and name not in project_variants:
                        hint = suggest(name, project_variants)
                        raise Invalid(f"is no variant of the project; {hint}", "variants", name)
                    condition.under(name)
                chosen.append(condition.under(variant))
            except Invalid as error:
                problem = error.problems[0]
                raise Invalid(problem.message, "check", index, *problem.path) from None
        return chosen


def read_checks(content: bytes) -> CheckFile:
    """Raises `Invalid`."""
    try:
        data: Any = tomlkit.parse(content.decode("utf-8-sig")).unwrap()
    except UnicodeDecodeError:
        raise Invalid("it is not UTF-8 text; save it as that") from None
    except (tomlkit.exceptions.TOMLKitError, ValueError, RecursionError) as error:
        raise Invalid(f"it is not TOML: {str(error)[:200]}") from None
    if isinstance(data.get("check"), dict):
        raise Invalid("each condition starts with [[check]], in double brackets")
    return structure(data, CheckFile)
