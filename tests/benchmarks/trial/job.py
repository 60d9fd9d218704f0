"""A job for the model, with its project and its scripted check."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    name: str
    prompt: str
    files: dict[str, str]
    answer_pattern: str
    """A correct answer's matches of this regular expression are exactly the expected values."""
    get_expected_values: Callable[[Path], set[str]]
    """Takes the project directory, because line numbers depend on the model's edits."""
    list_project_errors: Callable[[Path], list[str]] = lambda _project: []

    def list_errors(self, project, answer):
        """Return what is wrong with `answer` and with the files in `project`."""
        actual, expected = set(re.findall(self.answer_pattern, answer)), self.get_expected_values(project)
        return [
            *(f"answer lacks {value}" for value in sorted(expected - actual)),
            *(f"answer has unexpected {value}" for value in sorted(actual - expected)),
            *self.list_project_errors(project),
        ]


def create_listing_job(name, prompt, script_path, lines, answer_pattern, expected_values):
    """Return a job whose project has only the executable `script_path`, which prints `lines`."""
    script = "\n".join(["#!/bin/sh", "cat <<'EOF'", *lines, "EOF", ""])
    return Job(name, prompt, {script_path: script}, answer_pattern, lambda _project: set(expected_values))
