"""The jobs that are only measured. Do not read them while working on cuts or notices."""

from tests.benchmarks.format_sets.generation import NOUNS, FieldGenerator
from tests.benchmarks.trial.edit_sessions import EditSession, create_formatter_job, create_generator_job
from tests.benchmarks.trial.job import Job, create_listing_job


def create_shipment_job():
    fields, expected_ids = FieldGenerator("shipments"), []
    lines = ["shipment,booked,carrier,destination,weight_kg,tracking,status"]
    overrides = {
        104: {"tracking": ""},
        162: {"weight": "4870.00"},
        209: {"status": "held at customs"},
        251: {"status": "held at customs"},
    }
    for index in range(330):
        fields.advance_line()
        record = {
            "id": f"SH{48000 + index}",
            "booked": f"{fields.time:%Y-%m-%d %H:%M}",
            "carrier": fields.choose_skewed("Northline", "Rapido", "Blue Parcel"),
            "destination": fields.choose_skewed('"Lyon, FR"', '"Graz, AT"', '"Porto, PT"', '"Gent, BE"'),
            "weight": f"{fields.generate_skewed(4):.2f}",
            "tracking": fields.generate_hex(12).upper(),
            "status": fields.choose_skewed("delivered", "in transit"),
        } | overrides.get(index, {})
        if index in overrides:
            expected_ids.append(record["id"])
        lines.append(",".join(record.values()))
    prompt = (
        "Run `./bin/export-shipments`. Before this goes to accounting: which shipments should somebody look"
        " at? Name only those, each with the reason."
    )
    script_path = "bin/export-shipments"
    return create_listing_job("odd table rows", prompt, script_path, lines, r"SH\d{5}", expected_ids)


def create_scheduler_job():
    fields, lines, expected_ids = FieldGenerator("scheduler"), [], []
    overrides = {91: {"rows": -1}, 140: {"took": "61204ms"}, 187: {"msg": '"ran on stale replica"'}}
    for index in range(250):
        fields.advance_line()
        record = {
            "ts": fields.format_timestamp(),
            "level": "info",
            "run": f"r-{fields.generate_hex(6)}",
            "task": f"sync_{fields.choose_skewed(*NOUNS[:5])}",
            "msg": '"run finished"',
            "rows": fields.randint(200, 900),
            "took": f"{fields.generate_skewed(300):.0f}ms",
        } | overrides.get(index, {})
        if index in overrides:
            expected_ids.append(record["run"])
        lines.append(" ".join(f"{key}={value}" for key, value in record.items()))
    prompt = (
        "The dashboard's numbers look off today. Run `./bin/scheduler-log` and tell me which runs were"
        " unusual, and how. Name only those."
    )
    script_path = "bin/scheduler-log"
    return create_listing_job("odd log lines", prompt, script_path, lines, r"\br-\w{6}", expected_ids)


def create_certificate_job():
    fields, expiry_dates = FieldGenerator("certificates"), {}
    lines = [f"{'HOST':<38}{'SERIAL':<18}{'KEY':<10}EXPIRES"]
    for environment in ("demo", "dev", "prod", "qa", "stage"):
        for noun in NOUNS:
            for prefix in ("admin", "cdn", "grpc", "hooks", "static", "www"):
                host = f"{prefix}.{noun}.{environment}.example.com"
                expiry_dates[host] = f"2027-{fields.randint(2, 12):02}-{fields.randint(1, 28):02}"
                key_type = fields.choose_skewed("ec-256", "rsa-2048")
                lines.append(f"{host:<38}{fields.generate_hex(16)}  {key_type:<10}{expiry_dates[host]}")
    host = "hooks.coupon.prod.example.com"
    prompt = f"Run `./bin/certificates`. When does the one for {host} expire? Just the date, as YYYY-MM-DD."
    pattern = r"\d{4}-\d\d-\d\d"
    return create_listing_job("one row", prompt, "bin/certificates", lines, pattern, [expiry_dates[host]])


def create_test_run_job():
    other_failures = {
        17: "self.assertEqual(pricing.add_tax(1050), 1250)",
        46: "self.assertEqual(pricing.RATES['CH'], 8)",
        71: "self.assertEqual(pricing.add_tax('900'), 1071)",
    }
    tests, expected_names = [], set()
    for index in range(100):
        name = f"test_{NOUNS[index // 10]}_{index:02}"
        statement = f"self.assertEqual(pricing.add_tax({index * 100}), {index * 119})"
        if index in other_failures:
            statement = other_failures[index]
            expected_names.add(name)
        elif index % 4 == 0:
            statement = f"self.assertEqual(pricing.get_rate('DE') * {index}, {index * 19})"
        tests.append(f"    def {name}(self):\n        {statement}\n")
    files = {
        "pricing.py": (
            "RATES = {'DE': 19, 'AT': 20}\n\n\ndef get_rate(country, date):\n    return RATES[country]\n\n\n"
            "def add_tax(cents):\n    return cents * 119 // 100\n"
        ),
        "test_pricing.py": (
            "import unittest\n\nimport pricing\n\n\nclass PricingTest(unittest.TestCase):\n"
            + "\n".join(tests)
        ),
    }
    prompt = (
        "I gave `get_rate` a `date` parameter and have not updated its callers yet. Run"
        " `python -m unittest -v`. Change nothing: which tests fail for some other reason, and why? Name"
        " only those."
    )
    return Job("many failures", prompt, files, r"test_[a-z]+_\d\d", lambda _project: expected_names)


FORMATTER_SESSION = EditSession(
    module="line_input",
    stdlib_module="fileinput",
    first_edit="Editing in place should use `.orig` as the default suffix of the backup file.",
    final_edit=(
        "The error for an opening hook together with editing in place should read `openhook and inplace"
        " cannot be combined`."
    ),
    edited_functions={"_readline", "__init__"},
    assertions="""
import pathlib, tempfile, unittest
with tempfile.TemporaryDirectory() as directory:
    path = pathlib.Path(directory, 'input')
    path.write_text('line')
    with module.FileInput(path, inplace=True) as lines:
        next(lines)
        assert path.with_suffix('.orig').exists(), 'the backup suffix is not .orig'
with unittest.TestCase().assertRaisesRegex(ValueError, '^openhook and inplace cannot be combined$'):
    module.FileInput(inplace=True, openhook=open)
""",
    line_question="the `def` lines of `__next__`, `_readline` and `hook_encoded`.",
    line_anchors={name: f"def {name}(" for name in ("__next__", "_readline", "hook_encoded")},
)

GENERATOR_SESSION = EditSession(
    module="catalogs",
    stdlib_module="gettext",
    first_edit="Make `_expand_lang` translate its argument through LANGUAGE_ALIASES before anything else.",
    final_edit="`c2py` should accept plural expressions of up to 2000 characters.",
    edited_functions={"_expand_lang", "c2py"},
    assertions="""
import unittest
assert module._expand_lang('iw') == module._expand_lang('he'), '_expand_lang ignores LANGUAGE_ALIASES'
module.c2py('n'.ljust(2000))
with unittest.TestCase().assertRaises(ValueError):
    module.c2py('n'.ljust(2001))
""",
    line_question=(
        "the `def` of `_as_int2`, the line that raises 'Bad magic number', and the `def` of `bindtextdomain`."
    ),
    line_anchors={
        "_as_int2": "def _as_int2(",
        "magic": "Bad magic number",
        "bindtextdomain": "def bindtextdomain(",
    },
)


def create_jobs():
    return [
        create_shipment_job(),
        create_scheduler_job(),
        create_certificate_job(),
        create_test_run_job(),
        create_formatter_job(FORMATTER_SESSION),
        create_generator_job(
            GENERATOR_SESSION,
            "LANGUAGE_ALIASES",
            {"iw": "he", "in": "id", "ji": "yi"},
            {"no": "nb", "mo": "ro", "tl": "fil", "jw": "jv", "sh": "sr", "ger": "de", "fre": "fr"},
        ),
    ]
