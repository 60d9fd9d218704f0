"""Every repeat can be rebuilt exactly, from its own text and from what the model received earlier.

The reader below follows the notice's wording, and shares no code with the daemon.
"""

import random
import re
from collections import Counter
from typing import NamedTuple

import pytest

from cachesafe.wire import FirstPass, get_text
from cachesafed.api import DryRun
from tests.support.outputs import format_read_result, make_blocks

NOTICE = re.compile(
    r"\[REPEATED result: (?P<size>[\d,]+) characters\. The lines marked unchanged are exactly as in"
    r" (?P<references>.+) above \(before this step, not counting REPEATED results\)\..*"
    r"\nSaved original: .*\]\n"
)
REFERENCE = re.compile(
    r'(?:\((\w)\) )?(?:the \w+ of )?your last (?:successful )?(\w+) (?:of )?"(.*?)"( with .+)?'
)
MARKER = re.compile(r"\[lines (\d+)-(\d+) unchanged(?:; they were lines (\d+)-(\d+)(?: of (\w))?)?\]\n")
WRAPPER = re.compile(r"(?s)(<path>.*?<content>\n)(.*\n)(\n\(End of file.*)")


class Call(NamedTuple):
    tool: str
    subject: str
    offset: int | None = None
    limit: int | None = None
    content: str | None = None
    is_error: bool = False


def split_lines(text):
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def number_received_lines(call, text):
    """Return the lines that the model received for `call`, by line number."""
    if call.tool == "read" and (WRAPPER.fullmatch(text) or text.startswith("[INCOMPLETE")):
        matches = (re.fullmatch(r"(?s)(\d+): (.*)", line) for line in split_lines(text))
        return {int(match[1]): match[2] for match in matches if match}
    assert not text.startswith("[INCOMPLETE")
    return dict(enumerate(split_lines(call.content or text), call.offset or 1))


def find_source(reference, earlier_results):
    letter, tool, subject, range_text = REFERENCE.fullmatch(reference).groups()
    line_range = {name: int(value) for name, value in re.findall(r"(offset|limit) (\d+)", range_text or "")}
    call, text = next(
        (call, text)
        for call, text in reversed(earlier_results)
        if (call.tool, call.offset, call.limit) == (tool, line_range.get("offset"), line_range.get("limit"))
        and (call.subject.startswith(subject[:-1]) if subject.endswith("…") else call.subject == subject)
        and not ("successful" in reference and call.is_error)
        and not NOTICE.search(text)
    )
    return letter, number_received_lines(call, text)


def rebuild_result(call, text, earlier_results):
    wrapper = WRAPPER.fullmatch(text)
    header, text, footer = wrapper.groups() if wrapper else ("", text, "")
    notice = NOTICE.match(text)
    references = re.split(r" or (?=\(\w\) )", notice["references"])
    sources = dict(find_source(reference, earlier_results) for reference in references)
    lines, first_line = [], call.offset or 1
    for line in split_lines(text[notice.end() :]):
        next_number = first_line + len(lines)
        if marker := MARKER.fullmatch(line):
            first, last = int(marker[3] or marker[1]), int(marker[4] or marker[2])
            lines += [sources[marker[5]][number] for number in range(first, last + 1)]
            assert (int(marker[1]), int(marker[2])) == (next_number, first_line + len(lines) - 1)
        else:
            prefix = f"{next_number}: " if call.tool == "read" else ""
            assert line.startswith(prefix)
            lines.append(line.removeprefix(prefix))
    numbered_lines = [f"{number}: {line}" for number, line in enumerate(lines, first_line)]
    result = header + "".join(numbered_lines if wrapper else lines) + footer
    assert len(result) == int(notice["size"].replace(",", ""))
    return result


def make_lines(generator, count):
    common_lines = ["\n", "    }\n", "12: looks numbered\n", "值 = 1\r\n", "a\rb\u2028c\n"]
    return [
        generator.choice(common_lines) if generator.random() < 0.3 else f"value_{generator.random()} = f(x)\n"
        for _ in range(count)
    ]


def edit_text(generator, text):
    lines = split_lines(text)
    start = generator.randrange(len(lines))
    end = start + generator.randrange(20)
    replacements = [
        make_lines(generator, generator.randrange(40)),
        [line.replace("\n", generator.choice([" \n", "\r\n"])) for line in lines[start:end]],
        lines[generator.randrange(len(lines)) :][:30],
        ["the same line, many times over\n"] * 30,
    ]
    lines[start:end] = generator.choice(replacements)
    return "".join(lines).removesuffix("\n") + generator.choice(["\n", "\n", ""])


def make_call(generator, files, harness):
    """Perhaps edit one of `files`. Return a random call about it, and that call's result."""
    path = generator.choice(list(files))
    if generator.random() < 0.4:
        files[path] = edit_text(generator, files[path])
    text, choice = files[path], generator.random()
    if choice < 0.1:
        return Call("write", path, content=text, is_error=generator.random() < 0.2), "done"
    if choice < 0.4:
        command = generator.choice([f"cat {path}", "make", f"python <<END\nshow({path})\nEND"])
        return Call("bash", command), generator.choice([text, text, text + "\n[exit code: 1]", "nothing"])
    offset, limit = generator.choice([(None, None), (None, None), (None, 90), (20, 90), (60, None)])
    text = "".join(split_lines(text)[(offset or 1) - 1 :][:limit])
    return Call("read", path, offset, limit), text if harness == "pi" else format_read_result(
        path, text, offset or 1
    )


def submit_result(daemon, call, text, generator, **params):
    """Return what the model receives: the daemon's answer, or the harness's truncation of `text`."""
    path_argument = {"dsh": "file_path", "pi": "path"}[params["harness"]]
    arguments = {"command" if call.tool == "bash" else path_argument: call.subject}
    arguments |= {"offset": call.offset, "limit": call.limit, "content": call.content}
    stock_chars = 3000 if call.tool == "bash" and generator.random() < 0.1 else None
    params |= {
        "room": generator.choice([None, 500_000]),
        "stock_chars": stock_chars,
        "is_error": call.is_error,
    }
    request = FirstPass(session="s", tool=call.tool, arguments=arguments, content=make_blocks(text), **params)
    return get_text(daemon.first_pass(request).content or make_blocks(text[:stock_chars]))


@pytest.mark.parametrize("harness", ["dsh", "pi"])
@pytest.mark.parametrize("seed", range(3))
def test_every_repeat_is_rebuilt_exactly(harness, seed):
    generator, daemon, counts = random.Random(seed), DryRun({"thresholdChars": 5500}), Counter()
    files = {path: "".join(make_lines(generator, 150)) for path in ("a.py", "b.py")}
    earlier_results, repeated_calls, context_id = [], set(), "first"
    for step in range(120):
        if generator.random() < 0.03:
            earlier_results, context_id = [], f"after {step}"
        results = []
        for index in range(generator.choice([1, 1, 3])):
            call, text = make_call(generator, files, harness)
            params = {
                "harness": harness,
                "call_id": f"{step}.{index}",
                "step": step,
                "context_id": context_id,
            }
            received = submit_result(daemon, call, text, generator, **params)
            if "[REPEATED" in received:
                assert rebuild_result(call, received, earlier_results) == text
                assert call not in repeated_calls
                counts.update(["repeat", *re.findall(r"\(B\)|they were|last \w+", received)])
            results.append((call, received))
        repeated_calls = {call for call, received in results if "[REPEATED" in received}
        generator.shuffle(results)  # Parallel results are logged in any order.
        earlier_results += results
    daemon.close()
    assert counts["repeat"] >= 20
    assert all(
        counts[feature] for feature in ("(B)", "they were", "last read", "last bash", "last successful")
    )
