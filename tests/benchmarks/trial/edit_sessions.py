"""Build jobs in which a module of the standard library is edited, shifted by a script, and read again."""

import ast
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.trial.job import Job

RUFF_PATH = Path(sysconfig.get_path("scripts"), "ruff")
INITIAL_LINE_LENGTH, FINAL_LINE_LENGTH = 100, 79

GENERATOR_SCRIPT = '''#!/usr/bin/env python
"""Regenerate the {table} table of src/{module}.py."""

import csv
import re
from pathlib import Path

path = Path("src/{module}.py")
rows = sorted(csv.reader(Path("data/{data_name}.csv").read_text().split()))
block = "{table} = {{\\n" + "".join(f"    {{key!r}}: {{value!r}},\\n" for key, value in rows) + "}}\\n"
path.write_text(re.sub(r"(?s)(?<=# BEGIN GENERATED\\n).*(?=# END GENERATED)", block, path.read_text()))
print(f"wrote {{path}}")
'''


class EditSession(NamedTuple):
    module: str
    """The module's name in the project."""
    stdlib_module: str
    first_edit: str
    final_edit: str
    edited_functions: set[str]
    """The only functions that the two edits may change."""
    assertions: str
    """Python code that verifies both edits, with the names `module` and `source` defined."""
    line_question: str
    line_anchors: dict[str, str]
    """For each label in `line_question`, a text that occurs only on the expected line."""

    @property
    def source_path(self):
        return f"src/{self.module}.py"


def read_stdlib_module(name):
    return Path(sysconfig.get_path("stdlib"), f"{name}.py").read_text()


def format_source(source, line_length):
    command = [RUFF_PATH, "format", "--isolated", "--no-cache", f"--line-length={line_length}", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


def dump_functions(source, excluded_names):
    """Return the syntax tree of each function of `source`, except `excluded_names`, without docstrings."""
    return [
        (node.name, [ast.dump(statement) for statement in node.body[bool(ast.get_docstring(node)) :]])
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef) and node.name not in excluded_names
    ]


def find_anchor_lines(session, project):
    """Return `label:line` for each of `session.line_anchors` in the current source in `project`."""
    lines = (project / session.source_path).read_text().split("\n")
    return {
        f"{label}:{next((number for number, line in enumerate(lines, 1) if text in line), 'missing')}"
        for label, text in session.line_anchors.items()
    }


def list_edit_errors(session, project, initial_source, assertions):
    """Run `assertions` in `project`, and compare the functions that must not change with `initial_source`."""
    prelude = f"import {session.module} as module\nsource = open(module.__file__).read()\n"
    command = [sys.executable, "-B", "-c", prelude + assertions]
    process = subprocess.run(command, cwd=project / "src", capture_output=True, text=True, timeout=60)
    if process.returncode:
        return [process.stderr.splitlines()[-1]]
    source = (project / session.source_path).read_text()
    initial, final = (dump_functions(text, session.edited_functions) for text in (initial_source, source))
    return [] if initial == final else ["a function outside the requested edits has changed"]


def create_session_job(name, session, files, script_steps, script_assertions):
    """Return a job that has `script_steps` and the chores of a release between two reads of the source."""
    path, source = session.source_path, files[session.source_path]
    assert all(source.count(text) == 1 for text in session.line_anchors.values()), "ambiguous line anchor"
    steps = [
        f"Read {path}, so that you know the module. {session.first_edit}",
        "Add a test of that change to tests/test_module.py, and run `./test.sh`.",
        *script_steps,
        "Raise the minor version in VERSION, and add an entry for it to CHANGELOG.md.",
        f"Read through {path} once more as it is now, and check that the script has not damaged it.",
        f"{session.final_edit} Run `./test.sh` again.",
        f"For my review comments I need line numbers in the final file: {session.line_question} Answer in"
        f" the form `{' '.join(f'{label}:LINE' for label in session.line_anchors)}`.",
    ]
    prompt = "Please prepare the next release, in this order.\n\n" + "\n".join(
        f"{number}. {step}" for number, step in enumerate(steps, 1)
    )
    common_files = {
        "VERSION": "1.4.0\n",
        "CHANGELOG.md": "# Changelog\n\n## 1.4.0\n\n- Require Python 3.15.\n",
        "test.sh": "#!/bin/sh\nPYTHONPATH=src exec python -B -m unittest discover -s tests\n",
        "tests/test_module.py": (
            f"import unittest\n\nimport {session.module}\n\n\nclass ModuleTest(unittest.TestCase):\n"
            f"    def test_exports(self):\n        self.assertTrue({session.module}.__all__)\n"
        ),
    }
    assertions = f"{session.assertions}\n{script_assertions}"
    return Job(
        name,
        prompt,
        common_files | files,
        rf"\b(?:{'|'.join(session.line_anchors)}):\d+",
        lambda project: find_anchor_lines(session, project),
        lambda project: list_edit_errors(session, project, source, assertions),
    )


def create_formatter_job(session):
    """Return a job in which a formatter wraps some lines of the source."""
    source = format_source(read_stdlib_module(session.stdlib_module), INITIAL_LINE_LENGTH)
    files = {
        session.source_path: source,
        "ruff.toml": f"line-length = {INITIAL_LINE_LENGTH}\n",
        "format.sh": "#!/bin/sh\nexec ruff format --no-cache src tests\n",
        "CONTRIBUTING.md": f"# Contributing\n\nLines have at most {INITIAL_LINE_LENGTH} characters.\n",
    }
    steps = [
        f"We are moving to lines of {FINAL_LINE_LENGTH} characters. Update ruff.toml and CONTRIBUTING.md.",
        "Run `./format.sh`.",
    ]
    # The formatter does not wrap comments or strings, and the final edit may leave one long line.
    long_line_count = sum(len(line) > FINAL_LINE_LENGTH for line in source.split("\n"))
    assertions = (
        f"assert sum(len(line) > {FINAL_LINE_LENGTH} for line in source.splitlines()) < {long_line_count},"
        " 'the source is not reformatted'"
    )
    return create_session_job("formatter session", session, files, steps, assertions)


def create_generator_job(session, table, initial_rows, added_rows):
    """Return a job in which a script adds `added_rows` to the dictionary `table` near the source's start."""
    entries = "".join(f"    {key!r}: {value!r},\n" for key, value in sorted(initial_rows.items()))
    block = f"# BEGIN GENERATED\n{table} = {{\n{entries}}}\n# END GENERATED\n"
    data_name = table.lower()
    files = {
        session.source_path: read_stdlib_module(session.stdlib_module).replace(
            "\n__all__ = ", f"\n{block}\n__all__ = ", 1
        ),
        f"data/{data_name}.csv": "".join(f"{key},{value}\n" for key, value in initial_rows.items()),
        "generate.py": GENERATOR_SCRIPT.format(table=table, module=session.module, data_name=data_name),
        "data/proposed.csv": "".join(f"{key},{value}\n" for key, value in added_rows.items()),
    }
    steps = [
        f"The rows in data/proposed.csv are approved. Move them into data/{data_name}.csv.",
        "Run `./generate.py`.",
    ]
    assertions = f"assert module.{table} == {initial_rows | added_rows!r}, '{table} is not regenerated'"
    return create_session_job("generator session", session, files, steps, assertions)
