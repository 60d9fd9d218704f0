"""The admission policies that a session can be simulated under."""

from typing import NamedTuple

from cachesafe.wire import FirstPass, RawConfig, get_text
from cachesafectl.logs.entries import Result
from cachesafectl.replay.transcript import ToolResultItem, Transcript
from cachesafed.api import DryRun


class StepContext(NamedTuple):
    """The session state that a plugin sends with a result. The field names are those of `FirstPass`."""

    room: int
    step: int
    user_text: str
    assistant_text: str
    time: int | None
    context_id: str


class AdmittedText(NamedTuple):
    text: str
    reason: str


class Policy:
    """The stock policy: no result is cut, and the harness's pruner may rewrite any result."""

    has_guard = False
    makes_logged_read_backs = False
    """True to replay the read-backs in the log instead of estimating them."""

    def admit_result(self, item: ToolResultItem, step_context: StepContext) -> AdmittedText:
        return AdmittedText(item.result.text, "stock")

    def cut_under_pressure(self, result: Result, step_context: StepContext) -> str | None:
        """Return the guard's cut of the fresh `result`, or None to leave it unchanged."""
        return None

    def record_read_back(self, read_back: Result, step_context: StepContext) -> None:
        """Report a simulated `read_back` to the policy, whose back-off depends on it."""


class CachesafePolicy(Policy):
    """Runs the daemon's admission and cutting code. It is stateful: use one instance for each simulation."""

    def __init__(self, transcript: Transcript, config: RawConfig | None = None) -> None:
        self._transcript = transcript
        self._daemon = DryRun(config)
        self.has_guard = (config or {}).get("guardedPruner", True)

    def admit_result(self, item: ToolResultItem, step_context: StepContext) -> AdmittedText:
        admission = self._daemon.first_pass(self._make_request(item.result, step_context))
        return AdmittedText(get_text(admission.content or []) or item.result.text, admission.reason)

    def cut_under_pressure(self, result: Result, step_context: StepContext) -> str | None:
        request = self._make_request(result, step_context)
        content = self._daemon.cut_under_pressure(request, request.content)
        return get_text(content) if content else None

    def record_read_back(self, read_back: Result, step_context: StepContext) -> None:
        self._daemon.first_pass(self._make_request(read_back, step_context))

    def close(self) -> None:
        self._daemon.close()

    def _make_request(self, result: Result, step_context: StepContext) -> FirstPass:
        return FirstPass(
            session=self._transcript.session,
            harness=self._transcript.harness,
            harness_version=result.harness_version,
            tools=self._transcript.settings.tools,
            call_id=result.call_id,
            tool=result.tool,
            arguments=result.arguments,
            content=[{"type": "text", "text": result.text}],
            is_error=result.is_error,
            **step_context._asdict(),
        )


class LoggedPolicy(Policy):
    """Admits each result exactly as it was sent, for a session that ran with cachesafe."""

    has_guard = True
    makes_logged_read_backs = True

    def admit_result(self, item: ToolResultItem, step_context: StepContext) -> AdmittedText:
        return AdmittedText(item.logged_text, "cut" if item.is_cut else "whole")
