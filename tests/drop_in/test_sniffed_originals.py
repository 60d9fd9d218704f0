"""The notice's call returns the omitted lines even if `read` detects the original as binary."""

from cachesafectl.demo.script import call_tools
from tests.support.drop_ins import OpenCode2TestSandbox, OpenCodeTestSandbox, PiTestSandbox
from tests.support.notices import parse_original_path
from tests.support.outputs import make_numbered_lines

BMP_HEADER = "BM" + "\0" * 8 + "\x36\0\0\0\x28\0\0\0" + "\1\0\0\0" * 2 + "\1\0\x18\0"
SANDBOX_TYPES = [PiTestSandbox, OpenCodeTestSandbox, OpenCode2TestSandbox]
# Each prefix, with whether `read` returns text on pi, OpenCode 1 and OpenCode 2.
PREFIXES = {
    "GIF89a": (False, False, False),
    "GIF8 ": (True, False, False),
    "RIFF1234WEBP": (False, False, False),
    "%PDF-1.7": (True, False, False),
    BMP_HEADER: (False, False, False),
    "BMW": (True, True, True),
    "\0": (True, False, False),
    "\1" * 1300: (True, False, True),
}


def test_the_notice_offers_read_only_where_it_returns_text(drop_in):
    drop_in.add_plugin()
    drop_in.start_daemon()

    def script():
        # All cuts come first, since read-backs make the session back off.
        for index, prefix in enumerate(PREFIXES):
            (drop_in.project / f"{index}.log").write_text(f"{prefix}\n{make_numbered_lines(250)}")
        cuts = yield call_tools(
            *(drop_in.make_shell_call(f"cat {index}.log") for index in range(len(PREFIXES)))
        )
        for cut, (prefix, expected_reads) in zip(cuts, PREFIXES.items(), strict=True):
            expected_read = expected_reads[SANDBOX_TYPES.index(type(drop_in))]
            assert "row 125 of" not in cut
            assert ("offset=" in cut) == expected_read, repr(prefix)
            assert "row 125 of" in "".join((yield from drop_in.follow_retrieval_calls(cut)))
            if not expected_read:
                (direct_read,) = yield call_tools(
                    drop_in.make_read_call(parse_original_path(cut), offset=100, limit=50)
                )
                assert "row 125 of" not in direct_read, repr(prefix)

    drop_in.run_script(script())
