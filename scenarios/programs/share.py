"""A worker of a sum: sends its argument to rank 0, and prints the total that comes back.

It speaks the wire format itself, with only the standard library.
"""
import os
import queue
import socket
import struct
import sys
import threading
import time

HEADER = struct.Struct("<IQI")  # source, tag, length
CONTROL_SOURCE = 0xFFFFFFFF
SHARE_TAG, TOTAL_TAG = 1, 2
TIMEOUT = 30

rank = int(os.environ["RANK"])
entries = [entry.rsplit(":", 1) for entry in os.environ["RANKLAB_PEERS"].split(",")]
peers = [(host, int(port)) for host, port in entries]
inbox = queue.Queue()


def read_frames(connection):
    with connection, connection.makefile("rb") as stream:
        while len(header := stream.read(HEADER.size)) == HEADER.size:
            source, tag, length = HEADER.unpack(header)
            payload = stream.read(length)
            if source != CONTROL_SOURCE and len(payload) == length:
                inbox.put((source, tag, payload))


def accept_peers(listener):
    while True:
        threading.Thread(target=read_frames, args=(listener.accept()[0],), daemon=True).start()


def dial(peer):
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            return socket.create_connection(peers[peer])
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)


listener = socket.create_server(peers[rank])
threading.Thread(target=accept_peers, args=(listener,), daemon=True).start()
share = sys.argv[1].encode()
with dial(0) as root:
    root.sendall(HEADER.pack(rank, SHARE_TAG, len(share)) + share)
    source, tag, total = inbox.get(timeout=TIMEOUT)
if (source, tag) != (0, TOTAL_TAG):
    sys.exit(f"expected the total, but got tag {tag} from rank {source}")
print(total.decode())
