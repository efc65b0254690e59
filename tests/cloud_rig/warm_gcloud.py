"""Runs the real gcloud without paying for its imports, most of its time, in every call.

With `serve`, under gcloud's own Python, this imports gcloud once and forks for each call. As
`call`, it stands in for gcloud's launcher, and hands its arguments, variables and streams over.
The socket's name is abstract, so it exists only in the rig's network namespace.
"""

import marshal
import os
import socket
import sys

ADDRESS = "\0warm-gcloud"
MODULES = """
    googlecloudsdk.gcloud_main googlecloudsdk.api_lib.util.apis googlecloudsdk.core.requests
    googlecloudsdk.core.credentials.transports
    googlecloudsdk.command_lib.util.apis.yaml_command_translator
    googlecloudsdk.generated_clients.apis.compute.v1.compute_v1_client
    googlecloudsdk.generated_clients.apis.tpu.v2.tpu_v2_client
    googlecloudsdk.command_lib.compute.tpus.tpu_vm.util
    googlecloudsdk.api_lib.storage.gcs_json.client
    surface.compute.instances.create surface.compute.instances.list surface.storage.cp
    surface.storage.rsync surface.storage.ls surface.storage.rm surface.storage.cat
    surface.storage.buckets.create surface.storage.buckets.list
"""


def call(arguments):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        server.connect(ADDRESS)
        socket.send_fds(
            server, [marshal.dumps((arguments, dict(os.environ), os.getcwd()))], [0, 1, 2]
        )
        sys.exit((server.recv(1) or b"\1")[0])


def answer(client, gcloud):
    import threading

    message, streams, _, _ = socket.recv_fds(client, 1 << 17, 3)
    arguments, variables, directory = marshal.loads(message)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv[1:] = arguments
    # Whoever kills the caller means to kill gcloud.
    threading.Thread(target=lambda: (client.recv(1), os._exit(1)), daemon=True).start()
    code = 1
    try:
        code = gcloud.main() or 0
    except SystemExit as leaving:
        code = leaving.code or 0
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        client.send(bytes([code]))
        os._exit(0)


def serve(library):
    """Until its standard input ends."""
    import gc
    import importlib
    import select
    import signal

    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(ADDRESS)
    listener.listen(64)
    os.close(1)  # Tells the rig that calls may come.
    os.dup(2)

    gc.disable()
    sys.argv[:], sys.path[0] = [os.path.join(library, "gcloud.py")], library
    gcloud = importlib.import_module("gcloud")
    for name in MODULES.split():
        importlib.import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        client, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            answer(client, gcloud)
        client.close()


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1] == "serve" else call(sys.argv[2:])
