"""The jobs on which cuts and notices may be tuned."""

import json

from tests.benchmarks.format_sets.generation import NOUNS, FieldGenerator
from tests.benchmarks.trial.edit_sessions import EditSession, create_formatter_job, create_generator_job
from tests.benchmarks.trial.job import Job, create_listing_job


def create_volume_job():
    fields, expected_ids = FieldGenerator("volumes"), []
    lines = ["VOLUME        POOL     SIZE  USED  REPLICAS  STATE     LAST SNAPSHOT     LATENCY"]
    for index in range(310):
        fields.advance_line()
        volume_id = f"vol-{fields.generate_hex(8)}"
        if index in (97, 151, 188, 233):
            expected_ids.append(volume_id)
        snapshot = "" if index == 151 else f"{fields.time:%Y-%m-%d %H:%M}"
        lines.append(
            f"{volume_id}  {fields.choose_skewed('ssd-a', 'ssd-b', 'nvme'):<7}"
            f"{fields.choose_skewed(50, 100, 500):>5}G{fields.randint(10, 70):>5}%"
            f"  {'1/3' if index in (97, 233) else '3/3':<10}{fields.choose_skewed('attached', 'idle'):<10}"
            f"{snapshot:<18}{940 if index == 188 else fields.generate_skewed(2):.1f}ms"
        )
    prompt = (
        "Run `./bin/volumes`. We have storage maintenance tonight: which volumes need attention first?"
        " Name only those, each with the reason."
    )
    return create_listing_job("odd table rows", prompt, "bin/volumes", lines, r"vol-\w{8}", expected_ids)


def create_webhook_job():
    fields, lines, expected_ids = FieldGenerator("webhooks"), [], []
    overrides = {83: {"attempt": 9}, 129: {"code": 410}, 171: {"msg": "signature skipped"}}
    for index in range(230):
        fields.advance_line()
        record = {
            "ts": fields.format_timestamp(),
            "id": f"wh_{fields.generate_hex(8)}",
            "msg": "delivered",
            "topic": fields.choose_skewed(*NOUNS[:4]),
            "code": fields.choose_skewed(200, 204),
            "attempt": 1,
            "ms": round(fields.generate_skewed(80)),
        } | overrides.get(index, {})
        if index in overrides:
            expected_ids.append(record["id"])
        lines.append(json.dumps(record, separators=(",", ":")))
    prompt = (
        "A partner says that our webhooks behaved strangely this morning. Run `./bin/webhook-log` and tell"
        " me which deliveries were unusual, and how. Name only those."
    )
    return create_listing_job("odd log lines", prompt, "bin/webhook-log", lines, r"wh_\w{8}", expected_ids)


def create_image_job():
    fields, tags = FieldGenerator("images"), {}
    lines = [f"{'SERVICE':<28}{'TAG':<11}{'DIGEST':<14}{'REPLICAS':<10}DEPLOYED"]
    for region in ("apac", "eu", "latam", "uk", "us"):
        for noun in NOUNS:
            for role in ("api", "cron", "gateway", "indexer", "ui", "worker"):
                service = f"{region}-{noun}-{role}"
                tags[service] = f"v{fields.randint(1, 6)}.{fields.randint(0, 40)}.{fields.randint(0, 9)}"
                lines.append(
                    f"{service:<28}{tags[service]:<11}{fields.generate_hex(12)}  {fields.randint(2, 6):<10}"
                    f"2026-{fields.randint(6, 10):02}-{fields.randint(1, 28):02}"
                )
    prompt = "Run `./bin/deployments`. Which tag is latam-refund-indexer on? Just the tag, please."
    expected_tags = [tags["latam-refund-indexer"]]
    return create_listing_job("one row", prompt, "bin/deployments", lines, r"v\d+\.\d+\.\d+", expected_tags)


def create_compiler_job():
    other_errors = {
        "catalog_store": "return clamp_total(account->balance_cents);",
        "profile_query": "return account->balance_cents + pending_fee;",
        "refund_audit": "return account.balance_cents;",
    }
    files = {
        "Makefile": "CFLAGS = -Wall -Iinclude\nall: $(patsubst %.c,%.o,$(sort $(wildcard src/*.c)))\n",
        "include/account.h": (
            "struct account { long balance_cents; int owner; };\nlong clamp_total(long total, long limit);\n"
        ),
    }
    for noun in NOUNS:
        for layer in ("audit", "query", "store", "view"):
            name = f"{noun}_{layer}"
            files[f"src/{name}.c"] = (
                f'#include "account.h"\n\nlong get_{name}(struct account *account) {{\n'
                "    if (account->balance < 0)\n        return 0;\n"
                f"    {other_errors.get(name, 'return account->balance;')}\n}}\n"
            )
    prompt = (
        "I renamed `balance` to `balance_cents` and now the build is broken. Run `make -k`. I will fix the"
        " rename with sed myself, so change nothing: which files will still fail after that, and why? Name"
        " only those."
    )
    expected_files = {f"{name}.c" for name in other_errors}
    return Job("many failures", prompt, files, r"\w+\.c\b", lambda _project: expected_files)


FORMATTER_SESSION = EditSession(
    module="mailbox_client",
    stdlib_module="poplib",
    first_edit="Some servers send longer lines than we accept: raise the limit to 8192 bytes.",
    final_edit="When closing the connection, ignore Windows error 10057 as well as the one we ignore now.",
    edited_functions={"close"},
    assertions="""
from unittest.mock import Mock
assert module._MAXLINE == 8192, '_MAXLINE is not 8192'
for code in (10022, 10057):
    client, error = object.__new__(module.POP3), OSError(1, f'winerror {code} is not ignored')
    error.winerror = code
    client.file, client.sock = None, Mock(**{'shutdown.side_effect': error})
    client.close()
""",
    line_question="the `def` lines of `retr`, `apop` and `capa`.",
    line_anchors={name: f"def {name}(" for name in ("retr", "apop", "capa")},
)

GENERATOR_SESSION = EditSession(
    module="console",
    stdlib_module="cmd",
    first_edit="Make `onecmd` translate the command's name through ALIASES before it looks up the method.",
    final_edit="When `columnize` gets an empty list, it should print `(none)` from now on.",
    edited_functions={"onecmd", "columnize"},
    assertions="""
import io
console = module.Cmd(stdout=io.StringIO())
console.do_quit = lambda _: 'called'
assert console.onecmd('q') == 'called', 'onecmd ignores ALIASES'
console.columnize([])
assert console.stdout.getvalue() == '(none)\\n', 'columnize does not print (none)'
""",
    line_question=(
        "the `def` of `parseline`, the line that prints 'Unknown syntax', and the `raise` in `columnize`."
    ),
    line_anchors={"parseline": "def parseline(", "unknown": "Unknown syntax", "raise": "raise TypeError("},
)


def create_jobs():
    return [
        create_volume_job(),
        create_webhook_job(),
        create_image_job(),
        create_compiler_job(),
        create_formatter_job(FORMATTER_SESSION),
        create_generator_job(
            GENERATOR_SESSION,
            "ALIASES",
            {"q": "quit", "h": "help", "ls": "list", "rm": "remove"},
            {"cp": "copy", "mv": "move", "st": "status", "ed": "edit", "up": "update", "hi": "history"},
        ),
    ]
