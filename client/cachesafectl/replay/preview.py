"""The dry run behind `cut`: how the first pass would admit one text, and why."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from cachesafe.wire import MAX_REQUEST_BYTES, FirstPass, Reason, get_text
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.entries import Result
from cachesafed.api import ConfigError, DryRun, get_dialect, is_paused

_UNCUT_EXPLANATIONS: dict[Reason, str] = {
    "small": "the size is within thresholdChars",
    "document": "it is a document within wholeChars, and it fits in the remaining context (try --room 0)",
    "never cut": "that tool's or command's results are never cut",
    "first pass off": "firstPass is false",
    "no room": "thresholdChars is too small for a notice",
}


class Preview(NamedTuple):
    text: str
    explanation: str


def preview_cut(
    file: BinaryIO,
    file_name: str | None,
    harness: str,
    tool: str | None,
    room: int,
    focus: str,
    state_directory: Path,
    earlier_file: BinaryIO | None = None,
) -> Preview:
    """Run the first pass on `file` as a result of `tool`, under the user's config for `harness`.

    `earlier_file` holds the result of the same call in an earlier step.
    """
    result = _make_result(_read_input(file), file_name, harness, tool)
    request = FirstPass(
        session="preview",
        call_id="preview",
        harness=harness,
        tool=result.tool,
        arguments=result.arguments,
        content=[{"type": "text", "text": result.text}],
        room=room,
        context_id="preview",
        focus=focus.encode(errors="replace").decode(),
    )
    config_path, config = HARNESSES[harness].read_user_config() or (None, None)
    try:
        with closing(DryRun(config, state_directory)) as daemon:
            if earlier_file:
                text = _make_result(_read_input(earlier_file), file_name, harness, tool).text
                daemon.first_pass(replace(request, content=[{"type": "text", "text": text}]))
            admission, kind = daemon.first_pass(request), daemon.classify_result(request)
    except ConfigError as error:
        raise CommandError(f"{error}. Fix that in {config_path}.") from error
    size = f"{len(result.text):,} characters"
    if admission.content is None:
        return Preview(
            result.text,
            f"Not cut: {size}, and {_UNCUT_EXPLANATIONS.get(admission.reason, admission.reason)}.",
        )
    explanation = (
        "output over thresholdChars"
        if kind == "output"
        else "a document over wholeChars or too large for --room"
    )
    if admission.reason == "repeated":
        explanation = "a repeat of the earlier result"
    pause_note = (
        " cachesafe is paused, so it would currently be sent uncut." if is_paused(state_directory) else ""
    )
    cut_text = get_text(admission.content)
    return Preview(
        cut_text,
        f"Cut from {size} to {len(cut_text):,}: it is {explanation}. No original was saved.{pause_note}",
    )


def _read_input(file: BinaryIO) -> str:
    data = file.read(MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise CommandError("the input exceeds the daemon's request limit of 64 MiB. Pass a smaller input.")
    return data.decode(errors="replace")


def _make_result(text: str, file_name: str | None, harness: str, tool: str | None) -> Result:
    """Wrap `text` as a result of `tool`. The default is a shell call that prints `file_name`."""
    dialect = get_dialect(harness)
    if tool == dialect.read_tool:
        return HARNESSES[harness].make_read_result(
            "preview", file_name or "stdin", 1, text.removesuffix("\n").split("\n")
        )
    arguments = {dialect.command_argument: f"cat {shlex.quote(file_name)}"} if file_name else {}
    return Result("preview", tool or dialect.shell_tool, arguments, text)
