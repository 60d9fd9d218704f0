import click

from cachesafe.wire import DEFAULT_HARNESS
from cachesafectl import harnesses
from cachesafectl.commands.changes import (
    dry_run_option,
    execute_plan,
    format_titles,
    harness_option,
    select_harnesses,
)
from cachesafectl.doctor.overview import find_faults
from cachesafectl.failure import CommandError
from cachesafectl.install import plans
from cachesafectl.output import print_line


@click.command()
@harness_option
@click.option("--profile", metavar="P", help="Install in this DSH profile only. Default: all profiles.")
@dry_run_option
@click.option(
    "--service/--no-service",
    "use_service",
    default=None,
    help="Start the daemon automatically. With --no-service, you run `cachesafed` yourself."
    " By default the previous choice is kept, and a first install uses --service.",
)
def install(harness_names: list[str], profile: str | None, dry_run: bool, use_service: bool | None) -> None:
    """Add the plugin to a harness, update every installed plugin, and set up the daemon.

    It backs up each user file that it edits, and enables the systemd user units. Without systemd,
    the plugin starts the daemon on demand. Run it once after upgrading cachesafe.

    \b
    Example:
      cachesafectl install --harness pi --harness opencode --dry-run
    """
    selected = harness_names or ([DEFAULT_HARNESS] if profile is not None else _detect_harnesses())
    plan = plans.plan_install(selected, profile, keep_profiles=not harness_names, use_service=use_service)
    execute_plan(plan, dry_run=dry_run)
    if dry_run:
        return print_line("Nothing was changed." if plan.steps else "cachesafe is already installed.")
    faults = find_faults()
    for fault in faults:
        print_line(f"Warning: {fault.describe()}", colour="yellow")
    # Without --harness, the command covers every installed plugin.
    covered_names = harness_names or harnesses.list_installed()
    if failed_names := [name for name in covered_names if any(fault.harness == name for fault in faults)]:
        raise CommandError(f"cachesafe cannot work in {format_titles(failed_names)}. Apply the fixes above.")
    print_line("cachesafe is installed." if plan.steps else "cachesafe is already installed.", colour="green")
    titles = format_titles(harnesses.list_installed() or selected)
    return print_line(f"Restart {titles}, then check with `cachesafectl status`.")


def _detect_harnesses() -> list[str]:
    present, installed = harnesses.list_present(), harnesses.list_configured()
    return installed if installed and DEFAULT_HARNESS not in present else select_harnesses("install", present)
