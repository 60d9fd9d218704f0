"""The entry point. A command's module is imported only when it runs, so that `status` starts fast."""

import io
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from cachesafe import __version__
from cachesafe.places import list_pins_errors
from cachesafectl.failure import CommandError
from cachesafectl.output import escape_controls, print_line
lazy from cachesafectl.commands.cut import cut
lazy from cachesafectl.commands.demo import demo
lazy from cachesafectl.commands.doctor import doctor
lazy from cachesafectl.commands.gc import gc
lazy from cachesafectl.commands.install import install
lazy from cachesafectl.commands.pause import pause
lazy from cachesafectl.commands.report import report
lazy from cachesafectl.commands.resume import resume
lazy from cachesafectl.commands.savings import savings
lazy from cachesafectl.commands.show import show
lazy from cachesafectl.commands.status import status
lazy from cachesafectl.commands.trace import trace
lazy from cachesafectl.commands.uninstall import uninstall
lazy from cachesafectl.harnesses import format_command
lazy from cachesafed.api import LedgerError

# A lambda defers its command's lazy import.
COMMANDS: dict[str, Callable[[], click.Command]] = {
    "savings": lambda: savings,
    "demo": lambda: demo,
    "install": lambda: install,
    "status": lambda: status,
    "doctor": lambda: doctor,
    "show": lambda: show,
    "cut": lambda: cut,
    "pause": lambda: pause,
    "resume": lambda: resume,
    "report": lambda: report,
    "trace": lambda: trace,
    "gc": lambda: gc,
    "uninstall": lambda: uninstall,
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return COMMANDS[cmd_name]() if cmd_name in COMMANDS else None

    def main(self, *args: Any, **kwargs: Any) -> Any:
        stdout = sys.stdout  # click replaces `sys.stdout` after EPIPE.
        try:
            return super().main(*args, **kwargs)
        finally:
            try:
                click.echo(file=stdout, nl=False)
            except OSError:
                # Discard the buffered output, or the flush at interpreter shutdown fails again.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            click.echo(nl=False)  # Flush stdout, so that a write error is raised here, not at shutdown.
            return result
        except BrokenPipeError, click.exceptions.Exit, click.ClickException:
            raise  # click handles these.
        except (CommandError, LedgerError) as error:
            raise _make_click_exception(str(error)) from error
        except OSError as error:
            raise _make_click_exception(f"{error}. Fix that, then run the command again.") from error


def _make_click_exception(message: str) -> click.ClickException:
    return click.ClickException("\n".join(map(escape_controls, message.split("\n"))))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cachesafectl")
def main() -> None:
    """Cut a coding agent's large tool results before they are sent, and keep sent results unchanged.

    \b
    Example:
      cachesafectl savings    # estimate the savings on your own sessions
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    for error in list_pins_errors():
        print_line(
            f"Warning: {error}, so it is ignored. `{format_command('install')}` rewrites it.", err=True
        )
