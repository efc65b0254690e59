"""Stands in for `gcloud compute start-iap-tunnel`, whose other end only Google has.

Arguments: the folder in which the rig notes each instance's address, then gcloud's own.
"""

import os
import socket
import sys
import threading
from pathlib import Path

folder, *words = sys.argv[1:]
name = words[words.index("start-iap-tunnel") + 1]
# Only the alpha and beta commands do not first look for the instance in the user's project.
if not Path(folder, name).exists() or (name.startswith("t1v-") and words[0] == "compute"):
    sys.exit(f"ERROR: The resource 'instances/{name}' was not found")
server = socket.create_connection((Path(folder, name).read_text(), 22))


def send():
    while piece := os.read(0, 1 << 16):
        server.sendall(piece)
    server.shutdown(socket.SHUT_WR)


threading.Thread(target=send, daemon=True).start()
while piece := server.recv(1 << 16):
    sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()
