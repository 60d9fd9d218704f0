"""Run and log one call of the model: python -m tests.benchmarks.trial.tool DIRECTORY JOB TOOL KEY=VALUE..."""

import fcntl
import json
import sys
import time

from cachesafe import wire
from cachesafe.connection import DaemonError
from tests.benchmarks.trial.directory import TrialDirectory
from tests.benchmarks.trial.dsh_tools import DshTools, ToolError

USAGE = """\
{tool} JOB read file_path=PATH [offset=N] [limit=M]
{tool} JOB bash command=COMMAND
{tool} JOB edit file_path=PATH old_string=TEXT new_string=TEXT
{tool} JOB write file_path=PATH content=TEXT
{tool} JOB answer text=TEXT"""
REQUIRED_KEYS = {
    "read": {"file_path"},
    "bash": {"command"},
    "edit": {"file_path", "old_string", "new_string"},
    "write": {"file_path", "content"},
    "answer": {"text"},
}
RANGE_KEYS = {"offset", "limit"}

INITIAL_ROOM_TOKENS = 790_000
"""DSH compacts at 80% of a 1M window, and its prompt takes about 10,000 tokens."""
CHARS_PER_TOKEN = 4


def parse_call(words, job_count):
    """Return the job number, the tool and the arguments in `words`. Raise `ValueError` if invalid."""
    if len(words) < 2 or words[1] not in REQUIRED_KEYS:
        raise ValueError(f"expected JOB and one of {', '.join(REQUIRED_KEYS)}")
    job, tool, *pairs = words
    if not job.isdecimal() or not 1 <= int(job) <= job_count:
        raise ValueError(f"JOB must be from 1 to {job_count}, got {job!r}")
    if not all("=" in pair for pair in pairs):
        raise ValueError("each argument must be one KEY=VALUE word; quote values that contain spaces")
    arguments = dict(pair.split("=", 1) for pair in pairs)
    if arguments.keys() - (RANGE_KEYS if tool == "read" else set()) != REQUIRED_KEYS[tool]:
        raise ValueError(f"{tool} requires {sorted(REQUIRED_KEYS[tool])}, got {sorted(arguments)}")
    for key in arguments.keys() & RANGE_KEYS:
        if not arguments[key].isdecimal() or int(arguments[key]) < 1:
            raise ValueError(f"{key} must be a positive integer, got {arguments[key]!r}")
        arguments[key] = int(arguments[key])
    return int(job), tool, arguments


def run_tool(tools, tool, arguments):
    """Return the result's text, and whether the call failed."""
    try:
        return getattr(tools, f"run_{tool}")(**arguments), False
    except (ToolError, OSError, UnicodeError) as error:
        return f"Error: {error}", True


def run_tool_with_daemon(trial, tools, source):
    """Run the call `source` between `check_call` and `first_pass`, as the plugin does."""
    refusal = trial.call_daemon("check_call", wire.CheckCall(**source), wire.CallVerdict).refusal
    text, is_error = (
        (f"Error: {refusal}", True) if refusal else run_tool(tools, source["tool"], source["arguments"])
    )
    content = [{"type": "text", "text": text}]
    call = wire.FirstPass(**source, content=content, is_error=is_error, context_id="context-1")
    admission = trial.call_daemon("first_pass", call, wire.Admission)
    shown_text = wire.get_text(admission.content or content)
    if admission.warning:
        shown_text = f"{admission.warning}\n{shown_text}"
    return text, shown_text, is_error, "refused" if refusal else admission.reason


def run_call(trial, settings, job_number, tool, arguments):
    """Run one call of the job `job_number`, and return its log entry."""
    entries = [entry for entry in trial.read_log(job_number) if entry["tool"] != "answer"]
    project = trial.get_project_directory(job_number)
    tools = DshTools(project, trial.bin_directory, entries[-1]["observed_versions"] if entries else {})
    step = len(entries) + 1
    if settings["arm"] == "uncut":
        text, is_error = run_tool(tools, tool, arguments)
        shown_text, reason = text, None
    else:
        source = {
            "session": f"job-{job_number}",
            "call_id": f"call-{step}",
            "tool": tool,
            "arguments": arguments,
            "step": step,
            "time": int(time.time() * 1000),
            "cwd": str(project),
            "user_text": settings["prompts"][job_number - 1],
            "room": INITIAL_ROOM_TOKENS - sum(entry["shown_chars"] for entry in entries) // CHARS_PER_TOKEN,
        }
        text, shown_text, is_error, reason = run_tool_with_daemon(trial, tools, source)
    return {
        "step": step,
        "is_error": is_error,
        "reason": reason,
        "uncut_chars": len(text),
        "shown_chars": len(shown_text),
        "shown_text": shown_text,
        "observed_versions": tools.observed_versions,
    }


def main(directory, *words):
    trial = TrialDirectory(directory)
    settings = trial.read_settings()
    try:
        job_number, tool, arguments = parse_call(words, len(settings["prompts"]))
    except ValueError as error:
        sys.exit(f"{error}\nUsage:\n{USAGE.format(tool=trial.path / 'tool')}")
    with trial.get_log_path(job_number).open("a") as log:
        # Parallel calls of one job run in sequence, so that each has its own step.
        fcntl.flock(log, fcntl.LOCK_EX)
        entry = {"tool": tool, "arguments": arguments, "shown_text": "Answer recorded."}
        if tool != "answer":
            try:
                entry |= run_call(trial, settings, job_number, tool, arguments)
            except DaemonError as error:
                sys.exit(f"The tool is unavailable. Stop and report this: {error}")
        print(json.dumps(entry), file=log)
    print(entry["shown_text"])


if __name__ == "__main__":
    main(*sys.argv[1:])
