"""Groups cache drops by cause, ranks the groups by cost, and gives each a next step."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from cachesafectl.harnesses import HARNESSES
from cachesafectl.report.collector import AnalysedSession
from cachesafectl.report.model import UNNAMED_MODEL, Cause, Drop
from cachesafectl.report.prices import Currency


class _Advice(NamedTuple):
    explanation: str
    next_step: str


_ADVICE: dict[Cause, _Advice] = {
    "prune": _Advice(
        "the pruner rewrote results", "Use a larger context window, or start new sessions sooner"
    ),
    "summary": _Advice("history was replaced by a summary", "Start a new session for each task"),
    "model": _Advice(
        "the model or its settings changed", "Choose the model and its reasoning level when a session starts"
    ),
    "tools": _Advice("the tools changed", "Enable MCP servers and tools before a session starts"),
    "system": _Advice(
        "the system prompt changed", "Move text that varies from the system prompt to a message"
    ),
    "image": _Advice("images were offloaded", "Send fewer images in one session"),
    "branch": _Advice("the session branched from an earlier entry", "Branch from a more recent entry"),
    "edit": _Advice("an earlier message was edited or omitted", "Turn off whatever edits the history"),
    "idle": _Advice("the session was idle and the cache expired", "Start a new session after a long pause"),
    "provider": _Advice(
        "the log shows only appends, so the provider, a gateway or a plugin missed the cache",
        "Find out which with cachesafe's prefix audit, and fix it",
    ),
    "no cache": _Advice(
        "almost never served a cached token",
        "Enable caching on that route, or use another. If it is enabled, find what changes the start of each"
        " request with cachesafe's prefix audit",
    ),
    "unknown": _Advice("the log shows no cause", "Find the cause with cachesafe's prefix audit, and fix it"),
}
_PROVED_PROVIDER_ADVICE = _Advice(
    "the prefix was unchanged, which proves that the provider or a gateway missed",
    "Pin one upstream provider in the gateway, or use the model's maker directly",
)
_PROVED_NO_CACHE_STEP = "The prefix was unchanged, so enable caching on that route, or use another"
_PREVENTABLE_PRUNE_STEP = (
    "Run `cachesafectl install`, whose guard refuses these rewrites; `savings` estimates the net effect"
)


class _CacheScope(NamedTuple):
    """The sessions whose cache lifetime one setting controls."""

    name: str | None
    hour_cache_setting: str | None


class Finding(Struct):
    cause: Cause
    explanation: str
    requests: int
    rebilled_tokens: int
    cost: float | None
    """The sum of the drops' premiums; None if no drop has a price."""
    next_step: str
    saving: float | None
    """What `next_step` would have saved on these logs."""
    is_upper_bound: bool = True
    """`saving` assumes that `next_step` prevents every drop on a warm cache, and itself costs nothing."""


def list_findings(sessions: list[AnalysedSession], currency: Currency) -> list[Finding]:
    """Return the findings in `sessions`, costliest first."""
    groups: defaultdict[tuple[object, ...], list[Drop]] = defaultdict(list)
    hour_cache_savings: defaultdict[_CacheScope, float] = defaultdict(float)
    for session in sessions:
        scope = _get_cache_scope(session)
        hour_cache_savings[scope] += session.breakdown.hour_cache_saving
        for drop in session.report.cache_drops:
            groups[scope if drop.cause == "idle" else _get_group_key(drop)].append(drop)
    findings = []
    for key, drops in groups.items():
        findings.append(_build_finding(drops))
        if isinstance(key, _CacheScope):
            _evaluate_hour_cache(findings[-1], key, hour_cache_savings[key], currency)
    return sorted(findings, key=lambda finding: (finding.cost or 0, finding.rebilled_tokens), reverse=True)


def explain_drop(drop: Drop) -> str:
    return _get_advice(drop).explanation


def _get_cache_scope(session: AnalysedSession) -> _CacheScope:
    if session.harness is None:
        return _CacheScope(None, None)
    harness = HARNESSES[session.harness].select_version(session.report.log_version)
    if session.report.parent and harness.subagent_hour_cache_setting:
        return _CacheScope(f"{harness.title}'s subagents", harness.subagent_hour_cache_setting)
    return _CacheScope(harness.title, harness.hour_cache_setting)


def _get_group_key(drop: Drop) -> tuple[object, ...]:
    """Return a key that is equal for the drops with the same next step."""
    if drop.cause == "no cache":
        return drop.cause, drop.provider, drop.model
    found = drop.prefix_break
    return drop.cause, drop.proved, drop.preventable, found and (found.line, *found.plugins)


def _get_advice(drop: Drop) -> _Advice:
    explanation, next_step = _ADVICE[drop.cause]
    if drop.cause == "provider" and drop.proved:
        return _PROVED_PROVIDER_ADVICE
    if drop.cause == "no cache":
        through_clause = f" through {drop.provider}" if drop.provider else ""
        next_step = _PROVED_NO_CACHE_STEP if drop.proved else next_step
        return _Advice(f"{drop.model or UNNAMED_MODEL}{through_clause} {explanation}", next_step)
    if (found := drop.prefix_break) and drop.cause not in ("prune", "image"):
        explanation = found.describe()
        next_step = f"Check {' and '.join(found.plugins)}. {next_step}" if found.plugins else next_step
    return _Advice(explanation, _PREVENTABLE_PRUNE_STEP if drop.preventable else next_step)


def _build_finding(drops: list[Drop]) -> Finding:
    costliest = max(drops, key=lambda drop: (drop.rebilled_cost or 0, drop.rebilled_tokens))
    explanation, next_step = _get_advice(costliest)
    if any(explain_drop(drop) != explanation for drop in drops):
        explanation += ", and similar breaks"
    costs = [drop.rebilled_cost for drop in drops if drop.rebilled_cost is not None]
    avoidable_drops = [drop for drop in drops if drop.cause == "idle" or not drop.is_expired]
    return Finding(
        cause=costliest.cause,
        explanation=explanation,
        requests=sum(drop.request_count for drop in drops),
        rebilled_tokens=sum(drop.rebilled_tokens for drop in drops),
        cost=sum(costs) if costs else None,
        next_step=next_step,
        saving=sum(drop.rebilled_cost or 0 for drop in avoidable_drops) if costs else None,
    )


def _evaluate_hour_cache(finding: Finding, scope: _CacheScope, saving: float, currency: Currency) -> None:
    """Make the one-hour cache the next step of `finding` if its net `saving` in `scope` is positive."""
    finding.explanation += f", in {scope.name}" if scope.name else ""
    if saving > 0:
        setting = scope.hour_cache_setting
        finding.next_step = "Use the one-hour cache" + (f": set {setting}" if setting else "")
        finding.saving, finding.is_upper_bound = saving, False
    elif saving < 0:
        loss = currency.format_amount(-saving)
        finding.next_step = f"The one-hour cache would have cost {loss} more. {finding.next_step}"
