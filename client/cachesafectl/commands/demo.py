from collections.abc import Callable
from functools import partial

import click

from cachesafectl import harnesses
from cachesafectl.demo.processes import SandboxError
from cachesafectl.demo.scenario import MODULES, DemoResult, run_scenario
from cachesafectl.failure import CommandError
from cachesafectl.harnesses import HARNESSES
from cachesafectl.output import format_percent, print_line, print_table, show_progress

_METRICS: dict[str, Callable[[DemoResult], object]] = {
    "modules fixed": lambda result: result.fixed_count,
    "requests": lambda result: len(result.bill.charges),
    "results cut before sending": lambda result: result.cut_count,
    "delivered results rewritten": lambda result: len(result.bill.rewritten_call_ids),
    "rewrites refused": lambda result: result.refused_count,
    "summaries": lambda result: result.bill.summary_count,
    "uncached tokens": lambda result: result.bill.uncached_tokens,
    "cached tokens": lambda result: result.bill.cached_tokens,
    "cache hit rate": lambda result: format_percent(
        result.bill.cached_tokens / (result.bill.cached_tokens + result.bill.uncached_tokens)
    ),
    "input bill, cached at 1/50": lambda result: round(result.bill.input_cost),
}


@click.command()
@click.option(
    "--harness",
    type=click.Choice(HARNESSES),
    default=harnesses.detect_demo_harness,
    show_default="detected",
)
@click.option("--profile", metavar="P", help="The DSH profile to run.")
def demo(harness: str, profile: str | None) -> None:
    """Run one session with and without cachesafe, and compare the costs.

    The harness runs in a temporary home directory against a local scripted model, so it needs no API key and
    changes none of your files. Use this to test a new version of the harness.

    \b
    Example:
      cachesafectl demo --profile web
    """
    print_line(
        f"A scripted agent runs the tests, reads the code and fixes a bug in each of {len(MODULES)} modules."
    )
    run = partial(run_scenario, HARNESSES[harness], profile)
    try:
        stock = run(lambda name: show_progress(f"stock: {name}"), with_cachesafe=False)
        managed = run(lambda name: show_progress(f"cachesafe: {name}"), with_cachesafe=True)
    except SandboxError as error:
        raise CommandError(
            f"{error}\nThe harness could not run the session. Please report its version."
        ) from error
    finally:
        show_progress("")
    print_line()
    print_table(
        ["", ">stock", ">cachesafe"],
        ([name, get_metric(stock), get_metric(managed)] for name, get_metric in _METRICS.items()),
    )
    print_line()
    if error_message := _find_failure(stock, managed):
        raise CommandError(f"{error_message}. Please report the harness's version.")
    if stock.bill.rewritten_call_ids and not managed.refused_count:
        print_line("With cachesafe the harness never tried a rewrite, so the guard was not tested.")
    cost_ratio = managed.bill.input_cost / stock.bill.input_cost
    print_line(
        f"No delivered result changed, and the input bill was {cost_ratio:.0%} of stock's.", colour="green"
    )
    print_line(
        "The cache is simulated and the model is scripted; `cachesafectl savings` replays your real sessions."
    )


def _find_failure(stock: DemoResult, managed: DemoResult) -> str | None:
    if managed.bill.rewritten_call_ids:
        return "delivered results changed with cachesafe: this harness is NOT guarded"
    if not managed.cut_count:
        return "cachesafe cut nothing: its plugin does not work in this harness"
    return "a cut omitted text that the agent needed" if managed.fixed_count < stock.fixed_count else None
