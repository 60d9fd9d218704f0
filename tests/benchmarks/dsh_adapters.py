"""Convert the entries of other harnesses to DSH's tool names and read format."""

import json
import re

from cachesafe.wire import InnerCall
from cachesafectl.harnesses import HARNESSES
from cachesafectl.logs.entries import Reply, Result
from cachesafed.api import get_dialect

CLAUDE_TOOL_NAMES = {
    "Task": "subagent",
    "Agent": "subagent",
    "TaskOutput": "job_output",
    "AskUserQuestion": "ask_user_question",
    "ExitPlanMode": "exit_plan_mode",
    "WebFetch": "web_fetch",
    "WebSearch": "web_search",
}
PI_ARGUMENT_NAMES = {"path": "file_path", "oldText": "old_string", "newText": "new_string"}
CHARS_PER_OUTPUT_TOKEN = 3.5

_PI_FOOTER = re.compile(r"\n\n\[[^\n]*Use offset=\d+ to continue[^\n]*\]\Z")


def estimate_output_tokens(entry):
    """Raise a reply's output tokens to an estimate. Claude Code often logs an incomplete count."""
    if isinstance(reply := entry.content, Reply):
        chars = len(reply.text) + len(reply.reasoning) + len(json.dumps(reply.arguments, ensure_ascii=False))
        entry.output_tokens = max(entry.output_tokens, round(chars / CHARS_PER_OUTPUT_TOKEN))
    return entry


def convert_claude_entry(entry):
    if isinstance(result := entry.content, Result):
        call = InnerCall(tool=result.tool, arguments=result.arguments)
        if result.tool == "Read" and (read := get_dialect("claude").parse_read(call, result.text)):
            result.text = HARNESSES["dsh"].format_read(read.file, read.first_line, read.text[:-1].split("\n"))
        result.tool = CLAUDE_TOOL_NAMES.get(result.tool, result.tool.lower())
        result.arguments = result.arguments or {}
    return estimate_output_tokens(entry)


def convert_pi_entry(entry):
    result = entry.content
    if not (isinstance(result, Result) and result.tool in ("read", "write", "edit") and result.arguments):
        return entry
    result.arguments = {PI_ARGUMENT_NAMES.get(name, name): value for name, value in result.arguments.items()}
    if result.tool == "read" and not result.is_error:
        path, lines = result.arguments.get("file_path", ""), _PI_FOOTER.sub("", result.text).split("\n")
        result.text = HARNESSES["dsh"].format_read(path, int(result.arguments.get("offset") or 1), lines)
    return entry


DSH_ADAPTERS = {"claude": convert_claude_entry, "pi": convert_pi_entry, "dsh": lambda entry: entry}
