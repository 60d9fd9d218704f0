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
from cachesafectl.install import plans
from cachesafectl.output import print_line


@click.command()
@harness_option
@click.option("--profile", metavar="P", help="Remove the plugin from this DSH profile only.")
@click.option("--purge", is_flag=True, help="Also delete the originals and the ledger permanently.")
@dry_run_option
def uninstall(harness_names: list[str], profile: str | None, purge: bool, dry_run: bool) -> None:
    """Undo `install`. The ledger and the originals are kept, unless you pass --purge.

    \b
    Example:
      cachesafectl uninstall
    """
    selected = harness_names or (
        [DEFAULT_HARNESS]
        if profile is not None
        else select_harnesses(
            "uninstall", harnesses.list_configured() or [harnesses.detect_default_harness()]
        )
    )
    installed = [name for name in harnesses.list_configured() if name in selected]
    plan = plans.plan_uninstall(selected, profile, with_purge=purge)
    execute_plan(plan, dry_run=dry_run)
    if not plan.steps and not plan.is_partial:
        print_line(f"cachesafe is not installed in {format_titles(selected, 'or')}.")
    elif dry_run or not plan.steps:
        print_line("Nothing was changed.")
    elif not plan.is_partial:
        print_line(f"cachesafe is uninstalled; restart {format_titles(installed or selected)}.")
