"""Runs a command on a pseudo-terminal, and prints all that the terminal was sent.

Standard input is a JSON list of steps. {"see": TEXT} waits for text that comes after the last text
seen, {"type": KEYS} types, {"signal": NUMBER} signals and {"sleep": SECONDS} idles. The exit status
is the command's, or 99 if some text never came.
"""
import fcntl
import json
import os
import pty
import select
import signal
import struct
import sys
import termios
import time

PATIENCE, ROWS, COLUMNS, NEVER_SEEN = 60, 50, 200, 99


class Terminal:
    def __init__(self, words):
        self.child, self.master = pty.fork()
        if self.child == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
            os.execvp(words[0], words)
        self.shown, self.seen = b"", 0

    def read(self):
        """False once the command has closed the terminal, or has long been silent."""
        try:
            ready, _, _ = select.select([self.master], [], [], PATIENCE)
            more = os.read(self.master, 65536) if ready else b""
        except OSError:
            more = b""
        self.shown += more
        return bool(more)

    def see(self, text):
        while (at := self.shown.find(text, self.seen)) < 0:
            if not self.read():
                return False
        self.seen = at + len(text)
        return True

    def play(self, step):
        os.write(self.master, step.get("type", "").encode())
        if "signal" in step:
            os.kill(self.child, step["signal"])
        time.sleep(step.get("sleep", 0))
        return self.see(step.get("see", "").encode())


def main():
    steps, terminal = json.load(sys.stdin), Terminal(sys.argv[1:])
    missed = next((step for step in steps if not terminal.play(step)), None)
    if missed:
        print("never saw:", missed["see"], file=sys.stderr)
        os.kill(terminal.child, signal.SIGKILL)
    while terminal.read():
        pass
    os.close(terminal.master)
    status = os.waitstatus_to_exitcode(os.waitpid(terminal.child, 0)[1])
    sys.stdout.buffer.write(terminal.shown)
    return NEVER_SEEN if missed else status if status >= 0 else 128 - status


sys.exit(main())
