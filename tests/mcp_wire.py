"""An MCP client that shows the wire, for what the official clients will not send."""

import json
import os
import subprocess

import jsonschema

VERSION = "io.modelcontextprotocol/protocolVersion"
META = {VERSION: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


class Wire:
    """A running `tpuport mcp`. Each result is held to the schema that its tool declares."""

    def __init__(self, binary, folder, *options, env=None):
        self.process = subprocess.Popen(
            [binary, "mcp", *map(str, options)],
            cwd=folder,
            env=env or os.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        #: Every line that the server has sent.
        self.heard = []
        self._last_id = 0
        self.tools = {tool["name"]: tool for tool in self.ask("tools/list")["result"]["tools"]}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()
        self.process.stdout.close()

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self):
        self.heard.append(self.process.stdout.readline().decode())
        return json.loads(self.heard[-1])

    def send(self, method, meta=META, **params):
        self._last_id += 1
        if meta is not None:
            params["_meta"] = meta
        self.write({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params})
        return self._last_id

    def ask(self, method, meta=META, **params):
        asked = self.send(method, meta, **params)
        answer = self.read()
        assert answer["id"] == asked
        return answer

    def call(self, tool, **arguments):
        """The result, once the job is over, unless `wait_seconds` is given."""
        result = self.ask("tools/call", name=tool, arguments=arguments)["result"]
        content = result["structuredContent"]
        assert json.loads(result["content"][0]["text"]) == content
        assert result["isError"] == (content["state"] == "error")
        jsonschema.validate(content, self.tools[tool]["outputSchema"])
        if content["state"] == "running" and "wait_seconds" not in arguments:
            return self.call("wait", job=content["job"])
        return content

    def refusal(self, tool, **arguments):
        """The cause and the next step of a call that must fail."""
        content = self.call(tool, **arguments)
        assert content["state"] == "error", content
        return "{cause}\n{next_step}".format(**content["error"])

    def whole(self, result, field):
        """A top-level list or text, with all its pages."""
        parts = [result[field]] if field in result else []
        while rest := [more for more in result.get("more", []) if more["field"] == f"/{field}"]:
            result = self.call("page", cursor=rest[0]["cursor"])
            parts.append(result["part"])
        return "".join(parts) if isinstance(parts[0], str) else [x for part in parts for x in part]
