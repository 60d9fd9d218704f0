"""The parameter and result types of the RPC methods. docs/protocol.md defines each field."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

PROTOCOL = 1
"""Incremented only for a change that breaks installed plugins."""

DEFAULT_HARNESS = "dsh"
"""The dialect for a request without `harness`."""

MAX_REQUEST_BYTES = 64 * 1024 * 1024
MAX_EVENTS_PER_RECORD = 100_000

# Bounded so that SQLite and JavaScript both hold the number exactly.
type Count = Annotated[int, Meta(ge=0, le=2**53)]
type Size = Annotated[int, Meta(gt=0, le=2**53)]
type Milliseconds = Annotated[int, Meta(ge=0, le=2**47)]
type Name = Annotated[str, Meta(min_length=1, max_length=4096)]
type Block = dict[str, Any]
type RawConfig = dict[str, Any]

type State = Literal["fresh", "delivered", "unprovable"]
type Guard = Literal["guarded", "off", "no pruner", "unsupported"]
type RequestPart = Literal["tools", "system", "tool_result", "message"]
type Reason = Literal[
    "cut",
    "repeated",
    "small",
    "first pass off",
    "paused",
    "nested",
    "never cut",
    "read-back",
    "document",
    "backed off",
    "already cut",
    "out of reach",
    "no room",
    "unsaved",
    "unavailable",
]


class Params(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Unknown fields are rejected, so a misspelt parameter is an error."""


class Usage(Struct, omit_defaults=True):
    uncached: Count
    cached: Count | None = None
    """None if the provider reported no count."""
    provider: str | None = None


class Event(Struct, omit_defaults=True, gc=False):
    seq: Count
    type: Name
    time: Milliseconds | None = None
    replaces: Count | None = None
    call_id: str | None = None
    chars: Count | None = None
    usage: Usage | None = None
    starts_series: bool = False


class Hello(Params):
    harness: Name = DEFAULT_HARNESS
    pid: int | None = None
    home: Name | None = None
    profile: str | None = None
    config: Any = None


class Welcome(Struct):
    protocol: int
    version: str
    originals: str
    small_chars: int
    config_error: str | None
    detail_chars: int | None = None
    """A longer result needs its details, such as `tools` and `context`. None means `small_chars`."""


class Record(Params):
    session: Name
    events: Annotated[list[Event], Meta(max_length=MAX_EVENTS_PER_RECORD)]
    harness: Name = DEFAULT_HARNESS
    home: Name | None = None
    writer: Name | None = None
    project: str | None = None
    logs: str | None = None
    guard: Guard | None = None
    knows_room: bool | None = None
    refused: Annotated[tuple[Count, ...], Meta(max_length=MAX_EVENTS_PER_RECORD)] = ()


class Recorded(Struct):
    next_seq: int


class ShouldPrune(Params):
    session: Name
    seq: Count
    head: Count
    home: Name | None = None
    writer: Name | None = None
    prompt_changing: bool = False
    last_resort: bool = False


class Verdict(Struct):
    prune: bool
    state: State


class Limits(Params):
    """Overrides of the dialect's default tool output limits."""

    read_lines: Size | None = None
    read_bytes: Size | None = None
    read_line_chars: Size | None = None
    shell_bytes: Size | None = None
    shell_lines: Size | None = None


class ContextUsage(Params):
    """The harness's raw token counts and compaction settings, from which its dialect computes `room`."""

    window: Count | None = None
    used_tokens: Count | None = None
    """Before this step's results."""
    max_input_tokens: Count | None = None
    max_output_tokens: Count | None = None
    provider: str | None = None
    model: str | None = None
    settings: dict[str, Any] = {}


class InnerCall(Params):
    """A call that a program made in code mode. The program's own result may repeat what it returned."""

    tool: Name
    arguments: Any


class Source(Params):
    """The tool call that a result came from."""

    session: Name
    call_id: str
    tool: Name
    arguments: Any
    harness: Name = DEFAULT_HARNESS
    harness_version: Count | None = None
    """The harness's major version, which selects its dialect if it has several."""
    home: Name | None = None
    time: Milliseconds | None = None
    tools: list[str] | None = None
    remote: bool = False
    limits: Limits | None = None
    inner_calls: tuple[InnerCall, ...] = ()
    room: Annotated[int, Meta(ge=-(2**53), le=2**53)] | None = None
    """Tokens left before the harness compacts, before this step's results."""
    step: Count | None = None
    """Equal for the parallel calls of one step, whose results share `room`."""
    focus: str = ""
    """The user's latest message and the model's recent text. Never stored."""
    file_lines: Count | None = None
    """For a read, the file's total line count, which the result may omit."""
    stock_chars: Count | None = None
    """The size that the harness would send without cachesafe, if less than the content's."""
    filtered: bool = False
    """Another plugin modified this read, so the retrieval call must read the original, not the file."""
    skill_file: bool = False
    """The result is a file that belongs to a skill."""
    skill_directories: tuple[str, ...] = ()
    cwd: Name | None = None
    """The agent's working directory. Overwrite protection applies only when it is given."""
    context: ContextUsage | None = None
    """Replaces `room`."""
    user_text: str = ""
    assistant_text: str = ""
    """The user's latest message and the model's recent text, which replace `focus`. Never stored."""
    context_id: Name | None = None
    """Vouches that each result answered under this id in an earlier step is still in the model's context."""


class FirstPass(Source, kw_only=True):
    content: list[Block]
    is_error: bool = False
    nested: bool = False
    deadline: Milliseconds | None = None
    """When the caller stops waiting. A cut that is finished later is discarded."""
    config: RawConfig | None = None


class CutDetails(Struct):
    original: str
    """The path of the saved original."""
    file: str | None
    """The file that the call read, if the result is that file's own lines."""
    omitted: list[tuple[int, int]]
    """The inclusive ranges of lines that the cut does not show in full."""
    is_shared: bool = False
    """The original already existed, so an earlier cut may refer to it."""


class Admission(Struct, omit_defaults=True):
    content: list[Block] | None
    reason: Reason
    cut: CutDetails | None = None
    warning: str | None = None
    """Text to put before an uncut result: the call deleted lines that the model has not seen."""


class CheckCall(Source, kw_only=True):
    program: InnerCall | None = None
    """In code mode, the call of the program that makes this call."""


class CallVerdict(Struct):
    refusal: str | None


class PruneContent(Params):
    content: list[Block]
    config: RawConfig | None = None
    source: Source | None = None
    last_resort: bool = False


class Pruned(Struct):
    content: list[Block] | None


class ListUpdate(Params):
    """A list, as the first `kept` elements of the `base` request's list, followed by `added`."""

    kept: Count = 0
    added: list[Any] = []


class Audit(Params):
    """A request as the provider receives it. Only keyed hashes of its text are stored."""

    session: Name
    time: Milliseconds
    harness: Name = DEFAULT_HARNESS
    home: Name | None = None
    base: Count | None = None
    """The `audit_id` of the request that each `kept` refers to."""
    tools: ListUpdate = field(default_factory=ListUpdate)
    system: ListUpdate = field(default_factory=ListUpdate)
    messages: ListUpdate = field(default_factory=ListUpdate)
    history: ListUpdate = field(default_factory=ListUpdate)
    """Ids from the harness's log. Any change but an append marks the harness's own summary or branch."""
    parameters: dict[str, Any] = {}
    """The other fields of the request, such as `model`."""
    provider: Name | None = None
    seq: Count | None = None
    """The log's next seq at the time of the request, which identifies the reply's usage."""
    plugins: dict[Literal["tools", "system", "message"], list[Name]] = {}
    """The plugins that have a hook on each part of the request."""
    added_lines: dict[Name, list[str]] = {}
    """By plugin, the lines that it added to the system prompt."""


class AuditResult(Struct):
    audit_id: int | None
    """None if `base` is not the session's latest audit. The caller then sends the whole request."""
    message: str | None = None
    """One line for the user, at a session's first break in each part."""


class PrefixBreak(Struct, gc=False):
    part: RequestPart
    description: str
    time: int
    rebilled_tokens: int
    is_measured: bool = False
    """`rebilled_tokens` is from the provider's usage, not estimated from characters."""
    tool: str | None = None
    line: int | None = None
    """Of the system prompt, from 1."""
    message: int | None = None
    """From 1, not counting the system prompt."""
    plugins: list[str] = []
    is_attributed: bool = False
    """`plugins` wrote the changed line. Otherwise they only have a hook on `part`."""
    model: str | None = None
    provider: str | None = None
    cost: float | None = None
    """In dollars at list prices. Only `cachesafectl status` sets it: the daemon has no prices."""

    def describe(self) -> str:
        """Return `description`, with `plugins`."""
        preposition = "by" if self.is_attributed else "possibly by"
        return self.description + (f" ({preposition} {' or '.join(self.plugins)})" if self.plugins else "")


class StatusQuery(Params):
    session: Name | None = None
    limit: Count | None = None


class SessionStatus(Struct, gc=False):
    session: str
    home: str | None
    project: str | None
    last_activity: int
    head: int | None
    delivered_watermark: int | None
    fresh_results: int
    refused_rewrites: int
    cuts: int
    last_resort_cuts: int
    read_backs: int
    saved_chars: int
    backed_off: list[str]
    cache_hit_rate: float | None
    guard: Guard | None = None
    """None unless a currently connected harness has reported it."""
    harness: str = DEFAULT_HARNESS
    repeats: int = 0
    """Included in `cuts`."""
    prefix_breaks: list[PrefixBreak] = []


class HarnessStatus(Struct):
    pid: int | None
    home: str | None
    profile: str | None
    guard: Guard | None
    config_error: str | None
    harness: str = DEFAULT_HARNESS
    knows_room: bool | None = None
    """False once `room` was unknown for a session. Documents are then cut like output."""


class DaemonStatus(Struct):
    version: str
    protocol: int
    pid: int
    started: int
    state: str
    warnings: list[str]
    paused: bool = False


class Totals(Struct):
    """Sums over all sessions in the ledger."""

    cuts: int = 0
    read_backs: int = 0
    saved_chars: int = 0
    saved_tokens: int = 0


class Status(Struct):
    daemon: DaemonStatus
    harnesses: list[HarnessStatus]
    session_count: int
    sessions: list[SessionStatus]
    totals: Totals = field(default_factory=Totals)


def get_text(content: list[Block]) -> str:
    return "".join([block["text"] for block in content if block["type"] == "text"])


def find_block_error(content: list[Block]) -> str | None:
    """Describe the first malformed block, if any. Block types are open-ended, so no struct validates them."""
    for index, block in enumerate(content):
        kind = block.get("type")
        if not isinstance(kind, str):
            return f"Expected `str` - at `$.content[{index}].type`"
        if kind == "text" and not isinstance(block.get("text"), str):
            return f"Expected `str` - at `$.content[{index}].text`"
    return None
