from pathlib import Path

import click

from cachesafe.places import find_places
from cachesafectl.failure import CommandError
from cachesafectl.logs import past_cuts
from cachesafectl.logs.entries import Result
from cachesafectl.logs.subjects import format_subject, get_result_subject
from cachesafectl.output import format_seq, format_time, print_bytes, print_line, print_table
from cachesafed.api import ListedCut, Originals

_COLUMNS = (
    "call",
    ">seq",
    "tool",
    "command or file",
    "cut by",
    "time",
    ">before",
    ">after",
    ">read-backs",
    "original",
)


@click.command()
@click.argument("session")
@click.argument("call", required=False)
@click.option("--seen", is_flag=True, help="Print the cut text that the model received, not the original.")
def show(session: str, call: str | None, seen: bool) -> None:
    """List a session's cuts, or print the original of one cut.

    SESSION is a session id, its prefix, or `last` for the latest session with a cut. CALL is a call id or, if
    call ids repeat, a prefix of an original's name. Output to a pipe is byte-exact; on a terminal, control
    characters are escaped.

    \b
    Example:
      cachesafectl show last call_7 | grep -n FAILED
    """
    if seen and call is None:
        raise click.UsageError("--seen needs a CALL. Omit --seen to list the session's cuts.")
    state_directory = Path(find_places().state)
    session, cuts = past_cuts.list_cuts(state_directory, session)
    if call is None:
        return _print_cuts(session, cuts, state_directory)
    cut = past_cuts.select_cut(cuts, call)
    if not seen:
        return print_bytes(past_cuts.read_original(state_directory, cut))
    if (result := past_cuts.index_logged_results(session, [cut]).get(cut.digest)) is None:
        raise CommandError(f"no local log of {session} contains that cut. Omit --seen to print its original.")
    return print_bytes(result.text.encode())


def _print_cuts(session: str, cuts: list[ListedCut], state_directory: Path) -> None:
    if not cuts:
        print_line(f"Nothing was cut in {session}.")
        return
    results_by_digest = past_cuts.index_logged_results(session, cuts)
    print_table(_COLUMNS, (_format_row(cut, results_by_digest.get(cut.digest)) for cut in cuts))
    print_line(f"The originals of {session} are in {Originals(state_directory).directory}.", err=True)


def _format_row(cut: ListedCut, result: Result | None) -> list[object]:
    return [
        cut.call_id,
        format_seq(cut.seq),
        cut.tool,
        format_subject((result and get_result_subject(result)) or cut.file),
        "repeat" if cut.kind == "repeat" else cut.made_by.replace("_", " "),
        format_time(cut.time),
        cut.chars_before,
        cut.chars_after,
        cut.read_backs,
        cut.original,
    ]
