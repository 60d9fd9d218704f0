from itertools import chain

import click

from cachesafe import pluralize_count
from cachesafe.places import find_places
from cachesafectl import harnesses
from cachesafectl.commands.changes import harness_option
from cachesafectl.doctor import checks, tool_names
from cachesafectl.doctor.findings import Finding
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.output import print_line


@click.command()
@harness_option
def doctor(harness_names: list[str]) -> None:
    """Check the installation, and print a fix for each problem.

    \b
    Example:
      cachesafectl doctor
    """
    failure_count = 0
    finding_groups = [checks.run_checks(find_places())]
    for name in harness_names or harnesses.list_configured() or [harnesses.detect_default_harness()]:
        finding_groups += [HARNESSES[name].run_checks(), tool_names.check_tool_names(name)]
    for finding in chain(*finding_groups):
        _print_finding(finding)
        failure_count += finding.is_failure
    if failure_count:
        raise CommandError(
            f"{pluralize_count(failure_count, 'check')} failed. Apply the fixes above, then run this again."
        )


def _print_finding(finding: Finding) -> None:
    label, colour = (
        ("FAIL", "red") if finding.is_failure else ("note", "yellow") if finding.fix else ("ok", None)
    )
    print_line(f"{label:<4}  {finding.subject}: {finding.message}", colour=colour)
    if finding.fix:
        print_line(f"      fix: {finding.fix}")
