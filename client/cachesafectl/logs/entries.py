"""`Entry`: one log event, in a representation that all harnesses share.

The report and the replay handle the event types below. Traces store these values, so they must not change. A
log reader maps its harness's events to them, and may pass other types through unchanged.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from cachesafe.wire import Count, Event

SETTINGS = "request/header"
SYSTEM_PROMPT = "system/message"
MESSAGE = "user/message"
REPLY = "assistant/message"
FAILED_ATTEMPT = "assistant/attempt"
SIDE_REQUEST = "request/aside"
"""A billed request that is not a turn of the conversation."""
RESULT = "tool/result"
SUMMARY = "compaction/summary"
IMAGE_OFFLOAD = "image/offload"
SEED_END = "session/end-seed"
BRANCH = "session/branch"
"""The history continues from the earlier entry whose seq is `replaces`."""
CONTEXT_EDIT = "context/edit"
"""Later requests send this entry's text instead of the entry whose seq is `replaces`."""

PROMPT_NOT_LOGGED = "prompt not logged"
"""The `reason` of an entry at which the system prompt may have changed without a log event."""
RESUME = "resume"
"""The `reason` of the first settings entry that a new process writes to an existing session."""
TOOL_USAGE = "tool usage"
"""The `reason` of a side request that a tool made on a context of its own, as a subagent does."""
BRANCH_SUMMARY = "branch summary"
"""The `reason` of a message that summarises an abandoned branch."""

type Dollars = Annotated[float, Meta(ge=-1e9, le=1e9)]


class Settings(Struct, tag=True):
    """A change of request settings. An unchanged field is None."""

    window: int | None = None
    reply_tokens: int | None = None
    """The part of `window` that is reserved for the reply."""
    tools: list[str] | None = None


class Message(Struct, tag=True):
    text: str
    is_from_user: bool = True


class Reply(Struct, tag=True):
    text: str
    reasoning: str = ""
    arguments: list[Any] = []
    """The arguments of each tool call."""


class Result(Struct, tag=True):
    call_id: str
    tool: str
    arguments: Any
    text: str
    is_error: bool = False
    harness_version: int | None = None
    """The major version that ran the call. A session can continue after an upgrade."""


class Entry(Event, omit_defaults=True, gc=False):
    """The daemon's `Event`, extended with the fields that the report and the replay need."""

    surface_op: Literal["append", "replace"] | None = None
    replaces_to: Count | None = None
    tool: str | None = None
    hash: str | None = None
    """The hash of a result's text or a request's tools. It is keyed, to prevent dictionary attacks."""
    prompt_hash: str | None = None
    """The hash of the system prompt, if the log stores the prompt with the settings."""
    is_cut: bool = False
    output_tokens: Count = 0
    cache_write_tokens: Count = 0
    """The part of the uncached tokens that was billed as written to the cache."""
    caches_for_an_hour: bool = False
    """True if the request paid for cache writes with a one-hour lifetime."""
    short_cache_write_tokens: Count = 0
    """With `caches_for_an_hour`, the part of `cache_write_tokens` that has the default lifetime."""
    web_search_count: Count = 0
    """The searches that the provider ran, and bills separately."""
    request_key: Count | None = None
    """A hash of the request's id, which is equal in every copy and fork of the log."""
    cost: Dollars | None = None
    """The logged cost. Negative if the harness's catalogue marks a router's price as variable."""
    model: str | None = None
    requested_model: str | None = None
    """Set if the response reported a different `model`, as a router's response does."""
    reason: str | None = None
    inherited: bool = False
    content: Settings | Message | Reply | Result | None = None
    """The only field with private data. Traces omit it."""

    @property
    def input_tokens(self) -> int:
        return self.usage.uncached + (self.usage.cached or 0) if self.usage else 0

    @property
    def has_usage(self) -> bool:
        """False for an aborted or immediately rejected request, whose logged counts are all zero."""
        return self.usage is not None and bool(self.input_tokens or self.output_tokens or self.cost)
