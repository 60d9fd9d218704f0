"""The formats on which cuts may be tuned."""

import json

from tests.benchmarks.format_sets.generation import NOUNS, VERBS, FormatSet

FORMATS = FormatSet()


@FORMATS.register("kubectl get pods -A", f"{'NAMESPACE':<12}{'NAME':<34}READY   STATUS    RESTARTS   AGE")
def generate_pod_table(fields, is_odd):
    name = f"{fields.choice(NOUNS)}-{fields.generate_hex(10)}-{fields.generate_hex(5)}"
    state = "0/1     Pending" if is_odd else "1/1     Running"
    return (
        f"{fields.choose_skewed('prod', 'staging', 'batch'):<12}{name:<34}{state}   "
        f"{fields.choose_skewed(0, 0, 1, 2):<11}{fields.randint(2, 40)}{fields.choose_skewed('d', 'h')}"
    )


@FORMATS.register(
    "mysql -t -e 'select * from customers' shop",
    f"| id    | {'email':<29} | country | plan  | created    |",
    "",
)
def generate_customer_table(fields, is_odd):
    email = "" if is_odd else f"{fields.choice(NOUNS)}.{fields.generate_hex(5)}@example.com"
    return (
        f"| {20000 + fields.index} | {email:<29} | {fields.choose_skewed('US', 'DE', 'BR', 'IN'):<7}"
        f" | {fields.choose_skewed('free', 'pro', 'team'):<5}"
        f" | 2026-{fields.randint(1, 10):02}-{fields.randint(1, 28):02} |"
    )


@FORMATS.register("./export-ledger --csv", "entry,date,payee,amount,currency")
def generate_ledger_csv(fields, is_odd):
    payee = fields.choose_skewed('"Paper, Ink and Co"', "North Freight", "City Water", '"Tools, Ltd"')
    amount = -fields.uniform(8000, 9900) if is_odd else fields.generate_skewed(85)
    return f"E{fields.index:06},{fields.time:%Y-%m-%d},{payee},{amount:.2f},EUR"


@FORMATS.register("./capteurs --tsv", "horodatage\tcapteur\tsalle\ttempérature\tétat")
def generate_french_sensor_tsv(fields, is_odd):
    room = fields.choose_skewed("salle des serveurs", "atelier", "quai de chargement")
    return (
        f"{fields.time:%d/%m/%Y %H:%M:%S}\tC-{fields.randint(1, 60):03}\t{room}"
        f"\t{fields.gauss(21, 1.5):.1f}\t{'hors ligne' if is_odd else 'en service'}"
    )


@FORMATS.register("docker logs api")
def generate_request_json_lines(fields, is_odd):
    record = {
        "time": fields.format_timestamp(),
        "level": "info",
        "msg": "request completed",
        "route": f"/v1/{fields.choose_skewed(*NOUNS[:5])}",
        "request_id": fields.generate_hex(16),
        "duration_ms": round(fields.uniform(29000, 31000) if is_odd else fields.generate_skewed(40), 1),
    }
    return json.dumps(record, separators=(",", ":"))


@FORMATS.register("./inventory hosts --json", "[", "]", ",\n")
def generate_host_json_list(fields, is_odd):
    record = {
        "name": f"node-{fields.index}",
        "address": fields.generate_address(),
        "zone": fields.choose_skewed("a", "b", "c"),
        "cpus": fields.choose_skewed(4, 8, 16),
        "encrypted": not is_odd,
    }
    return f"  {json.dumps(record)}"


@FORMATS.register("kubectl logs deploy/worker")
def generate_worker_logfmt(fields, is_odd):
    message = "lease expired, job requeued" if is_odd else fields.choose_skewed("job done", "job started")
    return (
        f'ts={fields.format_timestamp()} level=info msg="{message}" job={fields.generate_hex(8)}'
        f" queue={fields.choose_skewed('default', 'mail', 'images')} took={fields.generate_skewed(120):.0f}ms"
    )


@FORMATS.register("docker logs web")
def generate_common_access_log(fields, is_odd):
    return (
        f"{fields.generate_address()} - - [{fields.time:%d/%b/%Y:%H:%M:%S} +0000]"
        f' "{fields.choose_skewed("GET", "GET", "POST")} /{fields.choice(NOUNS)}/{fields.randint(1, 9999)}'
        f' HTTP/1.1" {502 if is_odd else fields.choose_skewed(200, 200, 200, 304)}'
        f" {fields.generate_skewed(2400):.0f}"
    )


@FORMATS.register("pytest -v", "collecting ... done\n", "\n========== finished in 41.20s ==========")
def generate_pytest_run(fields, is_odd):
    module = NOUNS[fields.index // 72]
    name = f"tests/test_{module}.py::test_{fields.choice(VERBS)}_{fields.choice(NOUNS)}[{fields.index}]"
    return f"{name + (' XPASS' if is_odd else ' PASSED'):<72} [{fields.index * 100 // 712:>3}%]"


@FORMATS.register("./abgleich --ausfuehrlich")
def generate_german_sync_log(fields, is_odd):
    message = (
        "Prüfsumme weicht ab, Datensatz verworfen"
        if is_odd
        else f"{fields.randint(1, 400)} Zeilen {fields.choose_skewed('übernommen', 'geprüft')}, 0 Fehler"
    )
    return f"{fields.time:%d.%m.%Y %H:%M:%S} INFO Stapel {4000 + fields.index}: {message}"
