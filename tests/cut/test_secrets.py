"""A secret filter that redacts the whole result must also redact every cut of it."""

import base64
import json
import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachesafed.config import Budget
from tests.support.notices import strip_notice
from tests.support.outputs import cut_text, format_read_result

SECRET = "Zq9"
FILTER = re.compile(
    r"""password=\S+|"(?:key|pin)": ?"[^"]*"|PIN = '[^']*'|Bearer \S+|passphrase: [\w ]+|ghp_\w{36}"""
    r"|://\w+:\S+@|hooks\.example\.com/\S+"
)
CREDENTIALS = [
    f"password={SECRET * 4},{SECRET};{SECRET}",
    f'"key": "{SECRET * 3}"',
    f'"pin":"{SECRET} {SECRET}. {SECRET}"',
    f"PIN = '{SECRET} {SECRET} {SECRET}'",
    f"Authorization: Bearer {SECRET * 9}",
    f"passphrase: {SECRET} {SECRET} error {SECRET}",
    f"ghp_{SECRET * 12}",
    f"postgres://app:{SECRET},{SECRET}@db/main",
    f"hooks.example.com/services/T0123456/B0123456/{SECRET * 4}",
]
TEMPLATES = [
    "{credential}\n",
    "worker started {padding}{credential} and continued\n",
    "{padding}{credential} ERROR: rejected {padding}\n",
    "{padding}ERROR: rejected {credential} {padding}\n",
    "def connect_{n}({padding}{credential} ):\n    return 1\n\n",
    "# Section {n} {padding}{credential}\n\ntext\n\n",
    "{padding}{credential} ",
    '{{"id":{n},"text":"{padding}", {credential} }},',
    "src/config_{n}.py:3:{padding}{credential}\n",
]
kinds = st.sampled_from(["output", "document"])
budgets = st.builds(
    lambda chars: Budget(chars, chars // 2, chars // 8), st.integers(600, 1500) | st.integers(600, 8192)
)


@pytest.fixture(autouse=True)
def assert_no_fallback(caplog):
    yield
    assert not caplog.get_records("call")


@given(st.sampled_from(TEMPLATES), st.sampled_from(CREDENTIALS), st.integers(0, 200), kinds, budgets)
def test_no_cut_separates_a_secret_from_what_the_filter_matches(
    template, credential, word_count, kind, budget
):
    text = ""
    while len(text) < 12_000:
        padding = "ab " * (word_count + len(text) % 7)
        text += template.format(credential=credential, padding=padding, n=len(text))
    command = f"run {'a ' * (word_count % 50)}{credential}"
    assert SECRET not in FILTER.sub("", f"{command}\n{text}")
    cut = cut_text(text, kind=kind, budget=budget, arguments={"command": command})
    assert SECRET not in FILTER.sub("", cut)


@given(st.integers(0, 1000), st.sampled_from([5, 60, 3000]), kinds, budgets)
def test_no_shown_token_is_clipped(seed, tokens_per_line, kind, budget):
    rng = Random(seed)
    tokens = [
        f"Q{'z' * rng.choice([3, 20, 70])}{n}Q" if rng.random() < 0.98 else "error:" for n in range(900)
    ]
    text = "".join(token + " \n"[n % tokens_per_line == 0] for n, token in enumerate(tokens, 1))
    shown = re.findall(r"\w*(?:Q|zz)\w*", cut_text(text, kind=kind, budget=budget))
    assert shown
    assert set(shown) <= set(tokens)


@given(
    label=st.sampled_from(["RSA PRIVATE KEY", "PGP PRIVATE KEY BLOCK"]),
    prefix=st.sampled_from(["", "    ", "+", "12:00:01 ERROR: ", "keys/server.pem:7:"]),
    separator=st.sampled_from(["\n", "\r\n", "\\n", " "]),
    omitted_marker=st.sampled_from([None, None, 0, -1]),
    line_counts=st.tuples(*[st.sampled_from([0, 3, 40, 400])] * 2, st.sampled_from([2, 25, 400])),
    is_read=st.booleans(),
    kind=kinds,
    budget=budgets,
)
def test_no_excerpt_includes_part_of_an_armored_block(
    label, prefix, separator, omitted_marker, line_counts, is_read, kind, budget
):
    before, after, payload_count = line_counts
    rng = Random(0)
    payload = [base64.b64encode(rng.randbytes(48)).decode() for _ in range(payload_count)] + ["c2hvcnQtZW5k"]
    block = [f"-----BEGIN {label}-----", "Version: 1", "", *payload, f"-----END {label}-----"]
    if omitted_marker is not None:
        del block[omitted_marker]
    filler = "step finished without any problem\n"
    text = f"{filler * before}loaded {separator.join(prefix + line for line in block)}\n{filler * after}"
    text += filler * max((9000 - len(text)) // len(filler), 0)
    call = {"tool": "read"} if is_read else {}
    cut = cut_text(format_read_result("/a.txt", text) if is_read else text, kind=kind, budget=budget, **call)
    shown = [line for line in payload if line[:10] in cut or line[-10:] in cut]
    assert shown == (payload if "Every line is shown" in cut else [])


@pytest.mark.parametrize("kind", ["output", "document"])
@pytest.mark.parametrize(
    "text",
    [
        "读者须出示证件方可借阅图书" * 2000,
        json.dumps([{"a": n, "b": [n, None]} for n in range(2000)], separators=(",", ":")),
        json.dumps(list(range(9000)), separators=(",", ":")),
        "function(a){return(a+b)};var(c);" * 900,
    ],
    ids=["Chinese", "JSON", "numbers", "JavaScript"],
)
def test_text_without_whitespace_still_gets_a_useful_cut(text, kind):
    shown = strip_notice(cut_text(text, kind=kind))
    assert text[:200] in shown
    assert len(shown) > 500


def test_long_token_does_not_displace_the_outline():
    source = f'const logo = "{"A" * 40_000}";\n' + "".join(f"function step{n}() {{\n}}\n" for n in range(100))
    cut = cut_text(source, kind="document")
    assert "a map (101 definitions)" in cut
    assert "AAAA" not in cut
