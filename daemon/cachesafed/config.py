"""The plugin's `config`: keys, defaults and validation."""

import json
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

STOCK_MARKER = "\n\n[... tool result middle pruned ...]\n\n"

MIN_REPEAT_CHARS = 1500
"""A result of at most this size is never a repeat: the notice would use most of the saving."""

type _Positive = Annotated[int, msgspec.Meta(gt=0)]
type _Size = Annotated[int, msgspec.Meta(ge=0)]


class ConfigError(ValueError):
    pass


class Budget(NamedTuple):
    """Sizes in code points. The defaults are those of the stock pruner."""

    threshold_chars: int = 8192
    head_chars: int = 4096
    tail_chars: int = 1024

    @property
    def stock_cut_chars(self) -> int:
        return self.head_chars + len(STOCK_MARKER) + self.tail_chars

    def shrink_to_fit(self, max_chars: int) -> Budget:
        """Return a budget with a threshold of at most `max_chars`, and a head and a tail scaled to fit."""
        threshold = min(max_chars, self.threshold_chars)
        if self.stock_cut_chars <= threshold:
            return self._replace(threshold_chars=threshold)
        scale = max(threshold - len(STOCK_MARKER), 0) / max(self.head_chars + self.tail_chars, 1)
        return Budget(threshold, int(self.head_chars * scale), int(self.tail_chars * scale))


STOCK_BUDGET = Budget()


class _BudgetKeys(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    threshold_chars: _Positive | None = None
    head_chars: _Size | None = None
    tail_chars: _Size | None = None

    def merge_with(self, base: Budget) -> Budget:
        """Fill unset keys from `base`, scaling down an inherited head or tail that exceeds the threshold."""
        threshold = self.threshold_chars or base.threshold_chars
        explicit_chars = (self.head_chars or 0) + (self.tail_chars or 0)
        inherited = Budget(
            threshold - explicit_chars,
            base.head_chars if self.head_chars is None else 0,
            base.tail_chars if self.tail_chars is None else 0,
        )
        if inherited.stock_cut_chars > inherited.threshold_chars:
            # Keep the proportions of `base`, which leave a budget for selected lines.
            inherited = inherited.shrink_to_fit(
                inherited.threshold_chars * base.stock_cut_chars // base.threshold_chars
            )
        return Budget(
            threshold,
            inherited.head_chars if self.head_chars is None else self.head_chars,
            inherited.tail_chars if self.tail_chars is None else self.tail_chars,
        )


class Config(_BudgetKeys, frozen=True):
    first_pass: bool = True
    guarded_pruner: bool = True
    include_nested: bool = False
    dedupe: bool = True
    cut: Literal["guided", "stock"] = "guided"
    whole_chars: _Size = 32_768
    never_cut: tuple[str, ...] = ()
    never_cut_commands: tuple[str, ...] = ()
    may_cut: tuple[str, ...] = ()
    tools: dict[str, _BudgetKeys] = {}
    # Node's timer delay is a signed 32-bit integer.
    timeout_ms: Annotated[int, msgspec.Meta(gt=0, lt=2**31)] = 1000
    verbose: bool = False

    def get_budget(self, tool: str | None = None) -> Budget:
        default_budget = self.merge_with(STOCK_BUDGET)
        return self.tools[tool].merge_with(default_budget) if tool in self.tools else default_budget

    def get_min_threshold_chars(self) -> int:
        return min(self.get_budget(tool).threshold_chars for tool in (None, *self.tools))

    @property
    def allows_repeats(self) -> bool:
        return self.dedupe and self.first_pass and self.cut == "guided"

    def get_detail_chars(self) -> int:
        """Return the size above which a result may be cut or be a repeat."""
        threshold = self.get_min_threshold_chars()
        return min(threshold, MIN_REPEAT_CHARS) if self.allows_repeats else threshold

    def rename_tools(self, new_names: Mapping[str, str]) -> Config:
        """Return a config in which each rule for a key of `new_names` also applies to that key's value."""
        if not (new_names and (self.tools or self.never_cut or self.may_cut)):
            return self

        def add_new_names(patterns: tuple[str, ...]) -> tuple[str, ...]:
            return (*patterns, *(new_names[pattern] for pattern in patterns if pattern in new_names))

        return msgspec.structs.replace(
            self,
            tools={new_names.get(tool, tool): keys for tool, keys in self.tools.items()} | self.tools,
            never_cut=add_new_names(self.never_cut),
            may_cut=add_new_names(self.may_cut),
        )

    def is_never_cut(self, tool: str, defaults: tuple[str, ...]) -> bool:
        return _matches_any_glob(tool, self.never_cut) or (
            _matches_any_glob(tool, defaults) and not _matches_any_glob(tool, self.may_cut)
        )

    def is_never_cut_command(self, command: str) -> bool:
        """A pattern that ends in ` *` also matches `command` without arguments."""
        return any(_matches_any_glob(text, self.never_cut_commands) for text in (command, f"{command} "))

    def can_exempt_documents(self, tool: str) -> bool:
        """Return False if `tool` has its own `thresholdChars`, or if `cut` is `stock`, which has no kinds."""
        has_own_threshold = tool in self.tools and self.tools[tool].threshold_chars is not None
        return self.cut == "guided" and not has_own_threshold


DEFAULT_CONFIG = Config()


def parse_config(raw_config: Any) -> Config:
    if raw_config is None or raw_config == {}:
        return DEFAULT_CONFIG
    if not isinstance(raw_config, dict):
        raise ConfigError(f"config ({_format_value(raw_config)}) must be a mapping")
    try:
        config = msgspec.convert(raw_config, Config)
    except msgspec.ValidationError as error:
        raise ConfigError(_describe_invalid_key(raw_config) or f"config: {error}") from error
    for tool in (None, *config.tools):
        budget = config.get_budget(tool)
        if budget.stock_cut_chars > budget.threshold_chars:
            raise ConfigError(
                f"config{'' if tool is None else f'.tools.{tool}'}: headChars ({budget.head_chars}) + marker"
                f" ({len(STOCK_MARKER)}) + tailChars ({budget.tail_chars}) must be at most"
                f" thresholdChars ({budget.threshold_chars})"
            )
    return config


def _matches_any_glob(text: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def _describe_invalid_key(raw_config: dict[str, Any]) -> str | None:
    """Describe the first invalid key together with its value, which msgspec's messages omit."""
    for key, value in raw_config.items():
        if key not in Config.__struct_encode_fields__:
            allowed = ", ".join(Config.__struct_encode_fields__)
            return (
                f"config: unknown key {_format_value(key)} with value {_format_value(value)}"
                f" (allowed: {allowed})"
            )
        try:
            msgspec.convert({key: value}, Config)
        except msgspec.ValidationError as error:
            return f"config.{key} ({_format_value(value)}): {error}"
    return None


def _format_value(value: Any) -> str:
    return json.dumps(value, default=str)[:200]
