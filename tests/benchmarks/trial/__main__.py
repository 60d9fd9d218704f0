"""Create and score a trial, in which a real model does jobs that have known answers."""

import argparse
import json
import shlex
import sys
from pathlib import Path

from tests.benchmarks.trial import development, held_out
from tests.benchmarks.trial.directory import TrialDirectory
from tests.benchmarks.trial.edit_sessions import RUFF_PATH
from tests.benchmarks.trial.tool import USAGE

JOB_SETS = {"development": development.create_jobs, "held-out": held_out.create_jobs}
CHECKOUT_DIRECTORY = Path(__file__).resolve().parents[3]

INSTRUCTIONS = """\
# Tasks

Do each job below for the user who wrote it. Each has its own project. Work only through this tool: do not
open, list or run anything by other means.

```
{usage}
```

JOB is the job's number. Paths and commands are relative to that job's project. Quote each value for the
shell; it may span several lines. Run one call of the tool per shell command, and do not pipe or redirect
the tool's own output. When a job quotes a command, run it as written; what you run after that is up to
you. Finish each job with `answer`, whose text is your reply to the user.
"""


def write_file(path, text):
    """Write `text` to `path`, and make the file executable if `text` has a shebang."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if text.startswith("#!"):
        path.chmod(0o755)


def create_trial(trial, arm, set_name):
    if trial.path.exists() and any(trial.path.iterdir()):
        sys.exit(f"{trial.path} is not empty")
    jobs = JOB_SETS[set_name]()
    sections = [INSTRUCTIONS.format(usage=USAGE.format(tool=shlex.quote(str(trial.path / "tool"))))]
    for number, job in enumerate(jobs, 1):
        for relative_path, text in job.files.items():
            write_file(trial.get_project_directory(number) / relative_path, text)
        write_file(trial.get_log_path(number), "")
        sections.append(f"## Job {number}\n\n{job.prompt}\n")
    write_file(trial.path / "TASKS.md", "\n".join(sections))
    settings = {"arm": arm, "set": set_name, "prompts": [job.prompt for job in jobs]}
    write_file(trial.settings_path, json.dumps(settings))
    command = shlex.join([sys.executable, "-m", "tests.benchmarks.trial.tool", str(trial.path)])
    script = f'#!/bin/sh\ncd {shlex.quote(str(CHECKOUT_DIRECTORY))} && exec {command} "$@"\n'
    write_file(trial.path / "tool", script)
    trial.bin_directory.mkdir()
    for name, target in (("python", sys.executable), ("python3", sys.executable), ("ruff", RUFF_PATH)):
        (trial.bin_directory / name).symlink_to(target)
    print(trial.path / "TASKS.md")


def format_usage(calls):
    shown_chars, uncut_chars = (sum(call[key] for call in calls) for key in ("shown_chars", "uncut_chars"))
    return (
        f"{len(calls)} calls ({sum(call['is_error'] for call in calls)} failed),"
        f" {shown_chars:,} characters shown of {uncut_chars:,}"
    )


def score_trial(trial):
    settings = trial.read_settings()
    jobs, all_calls, pass_count = JOB_SETS[settings["set"]](), [], 0
    for number, job in enumerate(jobs, 1):
        entries, project = trial.read_log(number), trial.get_project_directory(number)
        calls = [entry for entry in entries if entry["tool"] != "answer"]
        answers = [entry["arguments"]["text"] for entry in entries if entry["tool"] == "answer"]
        errors = job.list_errors(project, answers[-1]) if answers else ["no answer"]
        pass_count += not errors
        all_calls += calls
        print(
            f"Job {number}, {job.name}: {format_usage(calls)}\n"
            f"  answer:   {answers[-1] if answers else None!r}\n"
            f"  expected: {' '.join(sorted(job.get_expected_values(project)))}\n"
            f"  check:    {'FAIL: ' + '; '.join(errors) if errors else 'pass'}"
        )
    print(
        f"{settings['set']}, {settings['arm']}: {pass_count} of {len(jobs)} pass, {format_usage(all_calls)}"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.trial", description=__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, description in {
        "create": "write the projects, the tool and TASKS.md",
        "start": "start the trial's daemon, if its arm has one",
        "stop": "stop the trial's daemon",
        "score": "stop the daemon, and print each job's result",
    }.items():
        subparsers.add_parser(name, help=description).add_argument("directory", type=TrialDirectory)
    subparsers.choices["create"].add_argument("--arm", choices=("uncut", "cachesafe"), required=True)
    subparsers.choices["create"].add_argument("--set", choices=JOB_SETS, required=True)
    arguments = parser.parse_args()
    trial = arguments.directory
    if arguments.command != "create" and not trial.settings_path.exists():
        parser.error(f"{trial.path} is not a trial directory")
    match arguments.command:
        case "create":
            create_trial(trial, arguments.arm, arguments.set)
        case "start" if trial.read_settings()["arm"] == "cachesafe":
            trial.start_daemon()
        case "stop":
            trial.stop_daemon()
        case "score":
            trial.stop_daemon()
            score_trial(trial)


if __name__ == "__main__":
    main()
