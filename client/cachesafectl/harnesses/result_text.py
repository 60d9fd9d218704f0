"""Result formats that several harnesses share."""


def truncate_to_one_end(
    text: str, *, is_tail: bool, max_line_count: int = 2000, max_bytes: int = 50 * 1024
) -> str:
    """Return the head of `text`, or its tail if `is_tail`, within `max_line_count` and `max_bytes`."""
    lines, data = text.split("\n"), text.encode()
    kept_bytes = min(
        len("\n".join(lines[-max_line_count:] if is_tail else lines[:max_line_count]).encode()), max_bytes
    )
    return (data[len(data) - kept_bytes :] if is_tail else data[:kept_bytes]).decode(errors="ignore")


def truncate_middle(text: str, max_chars: int) -> str:
    """Remove the middle of `text`, so that at most `max_chars` characters remain."""
    return text if len(text) <= max_chars else text[: max_chars // 2] + text[-max_chars // 2 :]


def format_numbered_read(path: str, first_line: int, lines: list[str]) -> str:
    """Format `lines` of `path` as the result of a read tool, numbered from `first_line`."""
    numbered = "\n".join(f"{number}: {line}" for number, line in enumerate(lines, first_line))
    footer = f"(Showing lines {first_line}-{first_line + len(lines) - 1}.)"
    return f"<path>{path}</path>\n<type>file</type>\n<content>\n{numbered}\n\n{footer}\n</content>"
