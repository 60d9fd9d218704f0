"""DSH's `read`, `bash`, `edit` and `write`, with its wording and its rule to read before modifying.

The preview that replaces shell output over 50,000 characters is not reproduced. No job prints that much.
"""

import os
import subprocess

MAX_READ_LINES, MAX_READ_BYTES = 2000, 50 * 1024
SHELL_TIMEOUT_SECONDS = 120


class ToolError(Exception):
    pass


class DshTools:
    def __init__(self, project, bin_directory, observed_versions):
        self._project = project
        self._bin_directory = bin_directory
        self.observed_versions = observed_versions
        """The modification time of each file when a tool last read or wrote it, by path."""

    def run_read(self, file_path, offset=1, limit=MAX_READ_LINES):
        path = self._resolve_path(file_path)
        if not path.is_file():
            raise ToolError(f'cannot read "{path}": not found')
        text = path.read_text()
        lines = text.removesuffix("\n").split("\n") if text else []
        if offset > max(len(lines), 1):
            raise ToolError(f'offset {offset} is out of range for "{path}" ({len(lines)} lines)')
        numbered_lines, byte_count = [], 0
        for number, line in enumerate(lines[offset - 1 :][: min(limit, MAX_READ_LINES)], offset):
            if (byte_count := byte_count + len(line.encode()) + 1) > MAX_READ_BYTES:
                break
            numbered_lines.append(f"{number}: {line}\n")
        end = offset + len(numbered_lines) - 1
        if byte_count > MAX_READ_BYTES:
            footer = f"Output capped. Showing lines {offset}-{end}. Use offset={end + 1} to continue."
        elif end < len(lines):
            footer = f"Showing lines {offset}-{end} of {len(lines)}. Use offset={end + 1} to continue."
        else:
            footer = f"End of file - total {len(lines)} lines"
        self._record_version(path)
        return format_file_result(path, f"{''.join(numbered_lines)}\n({footer})")

    def run_bash(self, command):
        environment = os.environ | {"PATH": f"{self._bin_directory}{os.pathsep}{os.environ['PATH']}"}
        try:
            process = subprocess.run(
                ["bash", "-c", command],
                cwd=self._project,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=SHELL_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"(no output)\n[timed out after {SHELL_TIMEOUT_SECONDS * 1000}ms]"
        text = process.stdout
        if process.stderr:
            text = append_section(text, f"[stderr]\n{process.stderr}")
        text = text or "(no output)"
        return append_section(text, f"[exit code: {process.returncode}]") if process.returncode else text

    def run_edit(self, file_path, old_string, new_string):
        path = self._resolve_path(file_path)
        self._check_version(path, "edit")
        if not old_string:
            raise ToolError("old_string must be a non-empty string")
        text = path.read_text()
        if (match_count := text.count(old_string)) == 0:
            raise ToolError(f'old_string was not found in "{path}"')
        if match_count > 1:
            raise ToolError(
                f'old_string matched {match_count} times in "{path}"; provide a more specific old_string'
            )
        path.write_text(text.replace(old_string, new_string))
        self._record_version(path)
        return f"The file {path} has been updated successfully."

    def run_write(self, file_path, content):
        path = self._resolve_path(file_path)
        if is_update := path.exists():
            self._check_version(path, "write")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        self._record_version(path)
        return format_file_result(path, "Updated file" if is_update else "Created file")

    def _resolve_path(self, file_path):
        return (self._project / file_path).resolve()

    def _record_version(self, path):
        self.observed_versions[str(path)] = path.stat().st_mtime_ns

    def _check_version(self, path, verb):
        if str(path) not in self.observed_versions:
            raise ToolError(f'cannot modify "{path}": file has not been read — read the file, then retry')
        if self.observed_versions[str(path)] != path.stat().st_mtime_ns:
            raise ToolError(
                f'cannot {verb} "{path}": file changed since it was read — re-read the file, then retry'
            )


def format_file_result(path, body):
    return f"<path>{path}</path>\n<type>file</type>\n<content>\n{body}\n</content>"


def append_section(text, section):
    return f"{text.removesuffix('\n')}\n{section}" if text else section
