"""The other end of one loopback connection, which knows nothing of ranklab.

peer.py listen               prints its address, then in hex all that the first caller sends
peer.py ADDRESS HEX COUNT    sends those bytes, then prints in hex the next COUNT that come back
"""
import socket
import sys

socket.setdefaulttimeout(60)
if sys.argv[1] == "listen":
    listener = socket.create_server(("127.0.0.1", 0))
    print("%s:%d" % listener.getsockname(), flush=True)
    connection, count = listener.accept()[0], -1
else:
    host, port = sys.argv[1].split(":")
    connection = socket.create_connection((host, int(port)))
    connection.sendall(bytes.fromhex(sys.argv[2]))
    count = int(sys.argv[3])
print(connection.makefile("rb").read(count).hex())
