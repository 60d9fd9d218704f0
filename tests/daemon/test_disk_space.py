"""The free-space reserve, and the race between `gc` and a new cut."""

import shutil
import time
from functools import partial
from types import SimpleNamespace

import pytest

from cachesafed.store import gc_queries
from tests.support.notices import parse_original_path
from tests.support.outputs import make_blocks, make_numbered_lines

TEXT = make_numbered_lines(900)
SOURCE = {"session": "s", "call_id": "c", "tool": "bash", "arguments": {"command": "make"}}


def set_disk_usage(monkeypatch, total_mb, free_mb):
    usage = SimpleNamespace(total=total_mb * 10**6, free=free_mb * 10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


@pytest.mark.parametrize(("total_mb", "reserve_mb"), [(100, 5), (1_000_000, 256)])
def test_only_the_last_resort_cuts_below_the_reserve(daemon, monkeypatch, total_mb, reserve_mb):
    set_disk_usage(monkeypatch, total_mb, reserve_mb - 1)
    (warning,) = daemon.call("status")["daemon"]["warnings"]
    assert f"below the {reserve_mb}.0 MB" in warning
    assert daemon.first_pass(TEXT) == {"content": None, "reason": "unsaved"}
    prune = partial(daemon.call, "prune_content", content=make_blocks(TEXT), source=SOURCE)
    assert prune()["content"] is None
    assert not (daemon.state / "originals").exists()
    assert parse_original_path(prune(last_resort=True)["content"][0]["text"]).read_text() == TEXT

    set_disk_usage(monkeypatch, total_mb, reserve_mb)
    assert daemon.call("status")["daemon"]["warnings"] == []
    assert daemon.first_pass(f"new\n{TEXT}", session="other")["reason"] == "cut"


@pytest.mark.parametrize("session", ["s", "other"])
def test_an_original_that_is_cut_again_during_gc_is_kept(daemon, session):
    original = parse_original_path(daemon.first_pass(TEXT)["content"][0]["text"])
    expired = {
        record.id: record.last_activity for record in daemon.ledger.read(gc_queries.fetch_inventory).sessions
    }
    delete_if_unreferenced = partial(
        daemon.ledger.write,
        gc_queries.delete_original_if_unreferenced,
        original.stem,
        expired,
        original.unlink,
    )
    assert delete_if_unreferenced()
    time.sleep(0.002)  # `last_activity` is in milliseconds.
    assert daemon.first_pass(TEXT, session=session)["reason"] == "cut"
    assert not delete_if_unreferenced()
    assert original.read_text() == TEXT
