import asyncio
import json
import sys
from pathlib import Path

import pytest

from cachesafe.wire import MAX_REQUEST_BYTES
from cachesafed.transport.server import MAX_CONNECTIONS, STALL_TIMEOUT_SECONDS
from tests.support.in_process import make_request
from tests.support.outputs import make_blocks, make_numbered_lines

MEBIBYTE = b"x" * 2**20


def encode_request(method, params=None, request_id=1):
    return json.dumps(make_request(method, params, request_id)).encode() + b"\n"


class RawClient:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def read_response(self):
        return json.loads(await asyncio.wait_for(self.reader.readline(), 60))

    async def call(self, method, **params):
        self.writer.write(encode_request(method, params))
        return (await self.read_response())["result"]

    async def send_mebibytes(self, mebibytes):
        for _ in range(mebibytes):
            self.writer.write(MEBIBYTE)
            await self.writer.drain()


@pytest.fixture
async def connect(sandbox):
    clients = []

    async def connect():
        clients.append(
            RawClient(
                *await asyncio.open_unix_connection(sandbox.environment["CACHESAFE_SOCKET"], limit=2**24)
            )
        )
        return clients[-1]

    connect.pid = sandbox.start_daemon().process.pid
    yield connect
    for client in clients:
        client.writer.transport.abort()


async def test_request_is_parsed_from_single_bytes_after_blank_lines(connect):
    client = await connect()
    for byte in b"\r\n\n" + encode_request("status").replace(b"\n", b"\r\n"):
        client.writer.write(bytes([byte]))
        await asyncio.sleep(0.001)
    assert (await client.read_response())["result"]["sessions"] == []


async def test_half_closed_client_receives_response(connect):
    client = await connect()
    client.writer.write(encode_request("status").rstrip())
    client.writer.write_eof()
    assert "result" in await client.read_response()
    assert await client.reader.read() == b""


async def test_responses_are_ordered_across_large_and_small_requests(connect):
    client = await connect()
    for number in range(40):
        client.writer.write(
            encode_request(
                "prune_content", {"content": make_blocks("x" * (300_000 if number % 3 else 9))}, number
            )
        )
    assert [(await client.read_response())["id"] for _ in range(40)] == list(range(40))


async def test_concurrent_harnesses_have_separate_sessions(connect):
    async def run_harness(number):
        client, session = await connect(), f"session-{number}"
        for seq in range(number + 1):
            await client.call("record", session=session, events=[{"seq": seq, "type": "step/start"}])
        call = {"session": session, "call_id": "c", "tool": "bash", "arguments": {}}
        await client.call("first_pass", **call, content=make_blocks(make_numbered_lines(5000)))

    await asyncio.gather(*map(run_harness, range(32)))
    sessions = (await (await connect()).call("status"))["sessions"]
    assert {(s["session"], s["delivered_watermark"], s["cuts"]) for s in sessions} == {
        (f"session-{n}", n, 1) for n in range(32)
    }


async def test_oversized_request_is_rejected_early_and_connection_stays_open(connect):
    client = await connect()
    await client.send_mebibytes(MAX_REQUEST_BYTES // 2**20 + 1)
    assert "64 MiB" in (await client.read_response())["error"]["message"]
    client.writer.write(b"\n")
    assert await client.call("status")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_large_requests_respect_memory_limit_and_block_no_client(connect):
    await asyncio.gather(*[(await connect()).send_mebibytes(60) for _ in range(10)])
    assert await (await connect()).call("status")
    status = dict(row.split(":") for row in Path(f"/proc/{connect.pid}/status").read_text().splitlines())
    assert int(status["VmHWM"].split()[0]) < 400 * 1024


async def test_stalled_large_requests_are_dropped_for_active_request(connect):
    for _ in range(3):
        await (await connect()).send_mebibytes(64)
    await asyncio.sleep(2 * STALL_TIMEOUT_SECONDS)
    assert (await (await connect()).call("prune_content", content=make_blocks("x" * 500_000)))["content"]


async def test_slow_clients_do_not_block_other_clients(connect):
    incomplete, non_reading, busy, other = [await connect() for _ in range(4)]
    incomplete.writer.write(b'{"jsonrpc": ')
    non_reading.writer.write(encode_request("status") * 50_000)
    call = {"session": "s", "call_id": "c", "tool": "bash", "arguments": {}}
    busy.writer.write(
        encode_request("first_pass", call | {"content": make_blocks(make_numbered_lines(600_000))})
    )
    await busy.writer.drain()
    large_response = asyncio.ensure_future(busy.read_response())
    for _ in range(2):
        assert (await other.call("should_prune", session="s", seq=0, head=0))["state"] == "unprovable"
    assert not large_response.done()
    assert (await large_response)["result"]["reason"] == "cut"


async def test_connection_over_limit_receives_error(connect):
    for _ in range(MAX_CONNECTIONS):
        await (await connect()).call("status")
    assert "connections" in (await (await connect()).read_response())["error"]["message"]
