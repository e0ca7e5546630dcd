"""A client of the call protocol that does as it is told.

It leaves a child, writes both their numbers to the file argv[1], makes one good call at client.c:7,
and then runs the code argv[2]. It imports little, so that it starts quickly.
"""
import _signal as signal
import posix
import sys

FD = int(posix.environ[b"RANKLAB_CALLS"].split(b":")[0])


def count(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + count(number >> 7)


def encode(value):
    if isinstance(value, bool):
        return bytes([1 + value])
    if isinstance(value, int):
        return bytes([128 + value]) if value < 128 else b"\3" + count(2 * value)
    if isinstance(value, str):
        head = bytes([64 + len(value)]) if len(value) < 64 else b"\5" + count(len(value))
        return head + value.encode()
    if isinstance(value, dict):
        pairs = b"".join(encode(key) + encode(value[key]) for key in sorted(value))
        return b"\6\0" + count(len(value)) + pairs
    return b"\6" + count(len(value)) + b"\0" + b"".join(map(encode, value))


def framed(body):
    return len(body).to_bytes(8, "little") + body


def record(*items):
    return framed(b"\xb7\1" + encode(items))


def write(data):
    while data:
        data = data[posix.write(FD, data) :]


def tell(*items):
    write(record(*items))


def answer():
    data = posix.read(FD, 65536)
    if b"final_status" in data:
        tell("status", [])
        return answer()
    return data


def call(*items):
    tell("call", 1, *items)
    return answer()


def flood(*items):
    while True:
        write(record(*items) * 100)


def kill(number):
    posix.kill(posix.getpid(), number)


child = posix.fork()
if child == 0:
    posix.close(FD)
    signal.pause()
with open(sys.argv[1], "a") as numbers:
    print(posix.getpid(), child, file=numbers)
tell("hello", 1)
answer()
tell("site", 1, {"file": "client.c", "line": 7, "call": "good_call"})
call(0, "now")
exec(sys.argv[2])
