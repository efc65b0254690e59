"""Takes a project from audit to a passing verify with the official client, of release 1 or 2.

Its arguments are the server's command line. It prints what it saw, as JSON.
"""

import contextlib
import json
import os
import socket
import sys

import anyio
import mcp
from mcp import types
from mcp.client.stdio import stdio_client

IS_OLD = not hasattr(mcp, "Client")


@contextlib.asynccontextmanager
async def connect():
    server = mcp.StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    if IS_OLD:
        async with stdio_client(server) as streams, mcp.ClientSession(*streams) as session:
            yield session, (await session.initialize()).protocolVersion
    else:
        async with mcp.Client(server) as client:
            yield client, client.protocol_version


async def call(client, tool, progress=None, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=progress)
    return result.model_dump(by_alias=True)["structuredContent"]


async def cancel_a_verify(client):
    """The endless script stays connected to this listener for as long as it lives."""
    listener = socket.create_server(("127.0.0.1", 0))
    script = ["endless.py", str(listener.getsockname()[1])]
    async with anyio.create_task_group() as tasks:
        # Release 1 leaves the notification to its caller, and does not tell a request's id.
        request = client._request_id if IS_OLD else None
        tasks.start_soon(lambda: call(client, "verify", script=script, allow_network=True, wait_seconds=3600))
        connection, _ = await anyio.to_thread.run_sync(listener.accept)
        if IS_OLD:
            params = types.CancelledNotificationParams(requestId=request)
            notice = types.CancelledNotification(method="notifications/cancelled", params=params)
            await client.send_notification(types.ClientNotification(notice))
        tasks.cancel_scope.cancel()
    await anyio.to_thread.run_sync(connection.recv, 1)


async def main():
    seen = {"progress": []}

    async def note(progress, total, message):
        seen["progress"].append([progress, message])

    async with connect() as (client, seen["revision"]):
        seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        seen["audit"] = await call(client, "audit")
        seen["preview"] = await call(client, "port_preview")
        seen["port"] = await call(client, "port")
        await cancel_a_verify(client)
        script = seen["port"]["scripts"][:1]
        seen["started"] = await call(client, "verify", script=script, steps=8, wait_seconds=0)
        job = seen["started"]["job"]
        seen["verify"] = await call(client, "wait", note, job=job, wait_seconds=3600)
        seen["undo"] = await call(client, "port_undo")
    print(json.dumps(seen))


anyio.run(main)
