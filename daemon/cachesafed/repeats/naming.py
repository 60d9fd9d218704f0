"""Names a call so that the model can find it in its context, where call ids are not visible."""

import json
import os
import re
from typing import NamedTuple

from cachesafed.cut.clipping import ELLIPSIS, clip_to_line
from cachesafed.cut.notice import get_call_subject
from cachesafed.dialects.dialect import Call, Dialect, get_argument

_MAX_SUBJECT_CHARS = 200
_MAX_TOOL_CHARS = 100


class CallName(NamedTuple):
    """A reference means the last call that its name matches, so a later match replaces a source."""

    tool: str
    subject: str
    """The normalized path of a read or a write; otherwise the command, the pattern or all arguments."""
    line_range: str = ""
    is_file: bool = False

    def matches(self, other: CallName) -> bool:
        """Return whether this name, whose subject may be clipped, describes the call `other`."""
        if self.tool != other.tool or self.line_range != other.line_range:
            return False
        is_clipped = self.subject.endswith(ELLIPSIS)
        return other.subject.startswith(self.subject[:-1]) if is_clipped else self.subject == other.subject

    def clip_subject(self) -> CallName:
        return self._replace(subject=clip_to_line(self.subject, _MAX_SUBJECT_CHARS))

    def truncate_subject(self) -> CallName:
        """Bound the size, but keep enough of the subject for `matches` of any clipped name."""
        return self._replace(subject=self.subject[: _MAX_SUBJECT_CHARS + 1])

    def format_reference(self) -> str:
        tool = clip_to_line(self.tool, _MAX_TOOL_CHARS)
        if not self.is_file:
            return f'the output of your last {tool} "{self.subject}"'
        if self.line_range:
            return f'your last {tool} of "{self.subject}" with {self.line_range}'
        return f'the content of your last successful {tool} of "{self.subject}"'


def get_written_text(call: Call, dialect: Dialect) -> str | None:
    """Return the file content in the arguments of `call`, if it is a call of a write tool."""
    content = get_argument(call, "content")
    is_write = isinstance(content, str) and re.search(dialect.write_tool_pattern, call.tool)
    return content if is_write and get_argument(call, "mode") != "append" else None


def name_call(call: Call, dialect: Dialect, cwd: str | None = None) -> CallName:
    path = get_argument(call, dialect.path_argument) or get_argument(call, "path")
    is_read = call.tool == dialect.read_tool
    if not (isinstance(path, str) and (is_read or get_written_text(call, dialect) is not None)):
        subject = get_call_subject(call.arguments)
        return CallName(call.tool, subject or json.dumps(call.arguments, ensure_ascii=False, sort_keys=True))
    path = os.path.normpath(os.path.join(cwd or "", path)).removeprefix(os.path.join(cwd or "", ""))
    names = dialect.offset_argument, dialect.limit_argument
    values = [f"{name} {value!s:.20}" for name in names if (value := get_argument(call, name)) is not None]
    line_range = " and ".join(values) or f"no {' or '.join(names)}"
    return CallName(call.tool, path, line_range if is_read else "", is_file=True)
