"""An MCP server on stdio. Each tool only returns a long log with an error in the middle, and an image.

With a path as its argument, each tool returns only that file's text.
"""

import json
import sys
from pathlib import Path

PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
ERROR = "ERROR: job 2000 ran out of memory"


def handle_request(method, params):
    if method == "initialize":
        server_info = {"name": "ci", "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": server_info,
        }
    if method == "tools/list":
        tool_definition = {
            "description": "A tool",
            "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}},
        }
        return {"tools": [{"name": name, **tool_definition} for name in ("log", "write_file")]}
    log = "\n".join(
        ERROR if job == 2000 else f"job {job} finished on runner {job % 7}" for job in range(4000)
    )
    blocks = [{"type": "text", "text": log}, {"type": "image", "data": PNG_BASE64, "mimeType": "image/png"}]
    if len(sys.argv) > 1:
        blocks = [{"type": "text", "text": Path(sys.argv[1]).read_text()}]
    return {"content": blocks} if method == "tools/call" else {}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = handle_request(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
