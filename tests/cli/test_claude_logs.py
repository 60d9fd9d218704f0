"""`report`, `trace`, `savings` and `gc` on Claude Code's logs."""

import codecs
import json
import random
import shutil

import pytest

from cachesafe.stub import Stub
from cachesafe.wire import Event, FirstPass, InnerCall, Record
from cachesafectl.harnesses.claude import log_index
from cachesafectl.logs import entries
from cachesafectl.logs.discovery import open_logs, resolve_log_paths
from cachesafectl.replay.estimate import Estimator
from cachesafectl.report.collector import collect_sessions
from cachesafectl.report.prices import Prices
from cachesafed.api import get_dialect
from tests.benchmarks.claude_totals import compute_expected_totals
from tests.replay.logs import make_job_log
from tests.support.claude_logs import ClaudeLogBuilder, make_tool_call, write_events
from tests.support.cli import run_cli, run_cli_json
from tests.support.notices import parse_original_path
from tests.support.outputs import make_blocks, make_numbered_lines


@pytest.fixture(autouse=True)
def isolate_claude_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))


def collect_reports(*paths):
    collection = collect_sessions(list(paths), Prices())
    assert not collection.skipped
    reports = {report.session: report for report in collection.reports}
    assert len(reports) == len(collection.reports)
    return reports


def estimate_saving(builder, directory):
    return collect_sessions([builder.write_log(directory)], Prices(), Estimator(Prices())).savings[0]


def list_causes(report):
    return [drop.cause for drop in report.cache_drops]


def cut_result(sandbox, log_root, session, text):
    """Record `session` in the daemon, and return its cut of the Bash result `text`."""
    identity = {"session": session, "harness": "claude", "home": str(log_root.parent)}
    with Stub(sandbox.environment["CACHESAFE_SOCKET"], timeout_ms=20_000) as stub:
        stub.record(Record(**identity, logs=str(log_root), project="/shop", events=[Event(0, "user")]))
        request = FirstPass(**identity, call_id="c", tool="Bash", arguments={}, content=make_blocks(text))
        return stub.first_pass(request).content[0]["text"]


def test_interleaved_blocks_and_results_form_one_step(tmp_path):
    builder = ClaudeLogBuilder()
    builder.add_prompt()
    calls = [make_tool_call("Read", file_path="/a.png"), make_tool_call("Edit", file_path="/b.py")]
    builder.add_reply({"type": "text", "text": "Both."}, *calls)
    builder.leaf = builder.events[-2]["uuid"]
    builder.add_result(calls[0], [{"type": "image", "source": {"data": "AA"}}, {"type": "text", "text": "A"}])
    builder.leaf = builder.events[-2]["uuid"]
    builder.add_result(calls[1], "B", is_error=True)
    builder.events.insert(3, builder.events.pop(4))
    builder.add_event("progress", data={"hookName": "SessionStart:resume"})
    builder.add_event("assistant", message={"id": "x", "model": "<synthetic>", "content": "API Error: 529"})
    builder.add_event("system", subtype="api_error")
    builder.add_reply()
    (log,) = open_logs(builder.write_log(tmp_path))
    _, reply, first, second, resume, last_reply, _ = log
    assert reply.content == entries.Reply("Both.", "", [call["input"] for call in calls])
    assert (reply.output_tokens, resume.reason, last_reply.type) == (100, entries.RESUME, entries.REPLY)
    assert first.content == entries.Result(calls[0]["id"], "Read", calls[0]["input"], "A")
    assert second.content == entries.Result(calls[1]["id"], "Edit", calls[1]["input"], "B", True)
    assert log.notes == []


@pytest.mark.parametrize("seed", range(20))
def test_each_request_is_billed_once_across_copies_parts_and_forks(tmp_path, seed):
    rng, builders = random.Random(seed), [ClaudeLogBuilder().add_turn()]
    for _ in range(8):
        builder = rng.choice(builders)
        if rng.random() < 0.4:
            builders.append(builder := builder.fork(keeps_session_ids=seed % 2))
        builder.add_turn(rng.randint(1, 3))
    paths = []
    for builder in builders:
        events = builder.events
        own_prompts = [
            index
            for index, event in enumerate(events)
            if event["sessionId"] == builder.session and event["message"]["content"] == "Fix the build."
        ]
        split = rng.choice(own_prompts)
        parts = [events[: split + 1], events[split:], events[: rng.randint(split + 1, len(events))]]
        for part in parts if rng.random() < 0.5 else [[*events, *rng.sample(events, 3)], parts[2]]:
            paths.append(write_events(tmp_path / f"{len(paths)}/full.jsonl", part))
    reports = collect_reports(*rng.sample(paths, len(paths)))
    expected = compute_expected_totals(paths)
    assert {
        field: sum(getattr(report, field) for report in reports.values()) for field in expected
    } == expected
    assert set(reports) == {builder.session for builder in builders}


@pytest.mark.parametrize("keeps_session_ids", [False, True])
def test_fork_pays_for_inherited_requests_only_without_its_parent(tmp_path, keeps_session_ids):
    parent = ClaudeLogBuilder().add_turn(3)
    parent_path = parent.write_log(tmp_path)
    fork = parent.fork(keeps_session_ids=keeps_session_ids)
    fork.events.insert(0, fork.add_event("queue-operation", uuid=None))
    fork.leaf = parent.leaf
    fork_path = fork.add_turn(2).write_log(tmp_path)
    reports = collect_reports(fork_path, parent_path)
    assert (reports[parent.session].requests, reports[fork.session].requests) == (3, 2)
    assert list_causes(reports[fork.session]) == []
    assert collect_reports(fork_path)[fork.session].requests == 5


def test_usage_that_a_repeated_event_completes_is_billed(tmp_path):
    builder = ClaudeLogBuilder().add_turn()
    repeated = json.loads(json.dumps(builder.events[2]))
    repeated["message"]["usage"]["output_tokens"] = 700
    (report,) = collect_reports(write_events(tmp_path / "a.jsonl", [*builder.events, repeated])).values()
    assert (report.requests, report.output_tokens) == (2, 800)


def test_sessions_with_equal_gateway_message_ids_are_both_billed(tmp_path):
    builders = [ClaudeLogBuilder(), ClaudeLogBuilder()]
    builders[1].add_prompt()
    for builder in builders:
        reply = builder.add_turn(1).events[-1]
        reply["message"]["id"], reply["requestId"] = "1", None
    reports = collect_reports(*(builder.write_log(tmp_path) for builder in builders))
    assert [report.requests for report in reports.values()] == [1, 1]


def test_each_subagent_has_its_own_context(tmp_path):
    parent = ClaudeLogBuilder().add_turn()
    inline = [parent.create_subagent().add_turn(3) for _ in range(2)]
    parent.events += [
        event for pair in zip(*(agent.events for agent in inline), strict=True) for event in pair
    ]
    for agent_id in ("a1", "a2"):
        parent.add_step(f"Done.\nagentId: {agent_id}", "Agent", prompt="Search.")
    subagent_path = parent.create_subagent(agentId="a1").add_turn(5).write_log(tmp_path)
    subagent_path.with_suffix(".meta.json").write_text('{"description": "Search the code"}')
    reports = collect_reports(parent.write_log(tmp_path), subagent_path)
    assert {session: (report.requests, report.parent) for session, report in reports.items()} == {
        parent.session: (4, None),
        "agent-a1": (5, parent.session),
        **{f"agent-{agent.events[0]['uuid']}": (3, parent.session) for agent in inline},
    }
    assert not any(report.cache_drops for report in reports.values())
    assert reports[parent.session].notes == ["the bill omits subagents whose logs are missing"]
    assert open_logs(subagent_path)[0].title == "Search the code"
    assert resolve_log_paths(reports[parent.session].path)[1:] == [subagent_path]


def test_cache_drops_have_their_causes(tmp_path):
    builder = ClaudeLogBuilder().add_turn()

    def miss_cache():
        builder.add_reply(cache_read_input_tokens=0, cache_creation_input_tokens=builder.cached_tokens + 10)

    def change_shape(shape_hash, **shape):
        for fields in ({"type": "api-request-shape", "shape": shape}, {"type": "api-request"}):
            builder.events.append(fields | {"sessionId": builder.session, "shapeHash": shape_hash})

    rewind_point = builder.leaf
    builder.add_turn().leaf = rewind_point
    builder.add_prompt()
    miss_cache()
    call = builder.add_step()
    builder.add_reply()
    metadata = {"compactedToolIds": [call["id"]]}
    builder.add_event("system", subtype="microcompact_boundary", microcompactMetadata=metadata)
    miss_cache()
    change_shape("1", system=["a"], tools=["Read"])
    builder.add_compaction()
    builder.add_reply()
    for shape_hash, tools in (("2", ["Read"]), ("3", [])):
        change_shape(shape_hash, system=["b"], tools=tools)
        miss_cache()
    builder.add_prompt()
    miss_cache()
    (report,) = collect_reports(builder.write_log(tmp_path)).values()
    assert list_causes(report) == ["branch", "edit", "summary", "system", "tools", "provider"]
    assert report.notes == ["1 summary logged no usage, so the bill may be too low"]


def test_summary_usage_is_read_from_the_side_request_log(tmp_path):
    builder = ClaudeLogBuilder().add_turn()
    calls = builder.create_subagent(agentId="model-calls")
    calls.time = builder.time
    requests = [
        calls.add_event("attachment", attachment={"source": source, "sent": {"model": model}})
        for source, model in (("compact", builder.model), ("title", "claude-haiku-4-5"))
    ]
    for request, output_tokens in zip(requests, (800, 100), strict=True):
        response = {
            "source": request["attachment"]["source"],
            "came": {"usage": {"output_tokens": output_tokens}},
        }
        calls.add_event("attachment", parentUuid=request["uuid"], attachment=response)
    write_events(tmp_path / builder.session / "subagents/model-calls/calls.jsonl.record", calls.events)
    builder.add_compaction()
    builder.add_reply()
    (report,) = collect_reports(builder.write_log(tmp_path)).values()
    assert (report.requests, report.output_tokens) == (5, 1200)
    assert report.tool_cost == pytest.approx(100 * 5 / 1e6)
    assert not any("summary" in note for note in report.notes)


def test_cache_lifetimes_and_web_searches_are_priced(tmp_path):
    builder = ClaudeLogBuilder()
    builder.add_reply(
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"error_code": "unavailable"}},
        cache_creation={"ephemeral_1h_input_tokens": 6000, "ephemeral_5m_input_tokens": 4000},
        server_tool_use={"web_search_requests": 2},
    )
    (report,) = collect_reports(builder.write_log(tmp_path)).values()
    assert report.cost == pytest.approx((3 * 5 + 6000 * 10 + 4000 * 6.25 + 100 * 25) / 1e6 + 0.02)


def test_incomplete_output_count_is_billed_as_logged_with_a_note(tmp_path):
    builder = ClaudeLogBuilder()
    builder.add_reply({"type": "text", "text": "word " * 500}, output_tokens=2)
    (report,) = collect_reports(builder.write_log(tmp_path)).values()
    assert report.output_tokens == 2
    assert report.notes == ["output tokens were logged before the replies ended, so the bill is too low"]


@pytest.mark.parametrize(
    "first_line",
    [
        b'{"type": "summary", "summary": "Another session", "leafUuid": "x"}',
        b'{"type": "file-history-snapshot", "snapshot": {}}',
        b'{"type": "added-later", "message": "text"}',
        b"",
    ],
)
def test_damaged_log_keeps_every_readable_request(tmp_path, monkeypatch, first_line):
    monkeypatch.setattr(log_index, "MAX_LINE_BYTES", 2000)
    builder = ClaudeLogBuilder()
    for text in ("damaged", "x" * 5000, "\ud83d", "joined"):
        builder.add_step(text)
    builder.add_reply()
    lines = [json.dumps(event).encode() for event in builder.events]
    lines[2] = b"\xff\0" + lines[2][:40]
    lines[-3:] = [b"".join(lines[-3:])]
    path = tmp_path / "a.jsonl"
    path.write_bytes(codecs.BOM_UTF8 + b"\r\n".join([first_line, *lines, b"", lines[0][:50]]))
    (report,) = collect_reports(path).values()
    assert (report.requests, report.output_tokens, report.results_whole) == (5, 500, 2)
    assert report.notes == [
        "skipped the end of the log, which is truncated or still being written",
        "skipped 2 unreadable lines",
    ]
    (log,) = open_logs(path)
    assert (log.title, entries.BRANCH in [entry.type for entry in log]) == (None, False)


def test_title_prefers_the_users_own(tmp_path):
    builder = ClaudeLogBuilder().add_turn()
    assert open_logs(builder.write_log(tmp_path))[0].title is None
    for title, event in {
        "Summary": {"type": "summary", "summary": "Summary", "leafUuid": builder.leaf},
        "Generated": {"type": "ai-title", "aiTitle": "Generated"},
        "Custom": {"type": "custom-title", "customTitle": "Custom"},
    }.items():
        builder.events.insert(0, event)
        assert open_logs(builder.write_log(tmp_path))[0].title == title


@pytest.mark.parametrize(
    ("model", "peak_tokens", "trigger", "expected_window"),
    [
        ("claude-opus-4-6", 190_000, None, 200_000),
        ("claude-opus-4-6", 210_000, None, 1_000_000),
        ("claude-opus-4-6[1m]", 20_000, "manual", 1_000_000),
        ("claude-sonnet-4-20250514", 20_000, None, 200_000),
        ("claude-opus-5-6", 20_000, None, 400_000),
        ("claude-opus-5-6", 160_000, "auto", 200_000),
        ("claude-opus-5-6", 500_000, None, 1_000_000),
    ],
)
def test_window_is_inferred_from_the_log(tmp_path, model, peak_tokens, trigger, expected_window):
    builder = ClaudeLogBuilder(model=model.removesuffix("[1m]"))
    builder.add_event("attachment", attachment={"type": "model", "identity": {"modelId": model}})
    builder.add_reply(cache_creation_input_tokens=peak_tokens)
    if trigger:
        builder.add_compaction(trigger)
    assert estimate_saving(builder, tmp_path).window == expected_window


def test_savings_cuts_inline_results_but_not_previews_or_reports(tmp_path):
    job_log = make_job_log(2000)[:29_000]
    preview = f"<persisted-output>\nOutput too large (1MB). Full output saved to: /a\n\n{job_log[:2000]}\n"
    savings = []
    for tool, text in (("Bash", job_log), ("Bash", preview), ("Agent", job_log)):
        builder = ClaudeLogBuilder()
        builder.add_step(text, tool)
        savings.append(estimate_saving(builder.add_turn(10), tmp_path))
    assert [(saving.cuts, saving.saved_by_cuts > 0) for saving in savings] == [(1, True), *[(0, False)] * 2]
    assert savings[1].cachesafe_cost == savings[1].bill


def test_savings_compacts_at_claude_codes_threshold(tmp_path):
    summary_counts = []
    for peak_tokens in (165_000, 168_000):
        builder = ClaudeLogBuilder().add_turn()
        builder.new_tokens = peak_tokens - builder.cached_tokens
        builder.add_step()
        builder.add_compaction()
        builder.add_reply()
        summary_counts.append(estimate_saving(builder, tmp_path).stock_summaries)
    assert summary_counts == [0, 1]


def test_cut_of_a_persisted_output_is_compared_with_the_preview(sandbox, tmp_path):
    sandbox.start_daemon()
    builder = ClaudeLogBuilder()
    builder.add_step(cut_result(sandbox, tmp_path / "projects", builder.session, make_job_log(3000)))
    saving = estimate_saving(builder.add_turn(10), tmp_path)
    assert (saving.ran_with_cachesafe, saving.notes) == (True, [])
    assert saving.saved_input_tokens < saving.steps * 2300 / 3


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("1\ta\n2\t\tb\n3\t", {}, (1, "a\n\tb\n", "")),
        ("7\ta\n8\t", {"offset": 7, "limit": 2}, (7, "a\n\n", "")),
        ("     9→a\n    10→[b]\n\n<system-reminder>c", {}, (9, "a\n[b]\n", "\n<system-reminder>c")),
        ("1\ta\n3\tb", {}, None),
        ("1\ta\nb", {}, None),
    ],
)
def test_read_formats_are_parsed(text, arguments, expected):
    call = InnerCall(tool="Read", arguments={"file_path": "/a"} | arguments)
    read = get_dialect("claude").parse_read(call, text)
    assert (read and (read.first_line, read.text, read.suffix)) == expected


def test_commands_find_a_session_and_its_subagents(sandbox):
    project_directory = sandbox.root / ".claude/projects/-shop"
    parent = ClaudeLogBuilder()
    parent.add_step("private text", command="private command")
    parent.write_log(project_directory)
    subagent_path = parent.create_subagent(agentId="a1").add_turn(3).write_log(project_directory)
    write_events(subagent_path.with_name("journal.jsonl"), [{"type": "started"}])
    summary = {"type": "summary", "summary": "A title", "leafUuid": "x"}
    summary_path = write_events(project_directory / "b.jsonl", [summary])
    report = run_cli_json(sandbox, "report")
    assert (len(report["sessions"]), report["skipped"]) == (1, [])
    assert run_cli_json(sandbox, "report", parent.session[:8]) == report
    assert "contain no session" in run_cli(sandbox, "report", summary_path, status=1).stderr

    trace_path = sandbox.project / "a.trace"
    trace_path.write_text(run_cli(sandbox, "trace", parent.session).stdout)
    assert "private" not in trace_path.read_text()
    (session,) = report["sessions"]
    own_cost = session["cost"] - session["subagents"][0]["cost"]
    assert collect_reports(trace_path)[parent.session].cost == pytest.approx(own_cost)
    assert run_cli_json(sandbox, "report", trace_path, project_directory)["sessions"] == report["sessions"]


def test_gc_frees_an_original_when_its_last_log_expires(sandbox):
    sandbox.start_daemon()
    log_root = sandbox.root / ".claude/projects"
    project_directory = log_root / "-shop"
    (project_directory / "memory").mkdir(parents=True)
    parent = ClaudeLogBuilder()
    subagent, originals = parent.create_subagent(agentId="a1"), []
    for builder, session in ((parent, parent.session), (subagent, "agent-a1")):
        cut = cut_result(sandbox, log_root, session, f"{session}\n{make_numbered_lines(600)}")
        builder.add_step(cut)
        originals.append(parse_original_path(cut))
    parent_path, fork_path, _ = (
        builder.write_log(project_directory)
        for builder in (parent, parent.fork(keeps_session_ids=False), subagent)
    )

    def collect_garbage():
        run_cli(sandbox, "gc")
        return [path.exists() for path in originals]

    parent_path.unlink()
    assert collect_garbage() == [True, True]
    fork_path.unlink()
    assert collect_garbage() == [False, True]
    shutil.rmtree(project_directory / parent.session)
    assert collect_garbage() == [False, False]
