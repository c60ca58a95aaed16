"""Plays 'trace-cmd record --virt' on a lab's host, from a real client's bytes.

usage: virt_client.py CHANNEL_DIRECTORY STEP...
Each step is a method of Client, with its arguments after colons, such as 'record' or 'open:300'.
"""
import lzma
import random
import socket
import struct
import sys
from pathlib import Path

SAMPLE = Path(__file__).resolve().parents[2] / "data/virt-v2"
SENT = lzma.decompress((SAMPLE / "client.bin.xz").read_bytes())
REPLIES = (SAMPLE / "server.bin").read_bytes()
GREETING, INIT, METADATA, CLOSE = SENT[:8], SENT[8:28], SENT[28:-8], SENT[-8:]
WELCOME, ACCEPTANCE = REPLIES[:24], REPLIES[24:]


class Client:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.control = socket.socket(socket.AF_UNIX)
        self.control.connect(str(self.directory / "agent-ctl-path"))
        self.random = None

    def pieces(self, data):
        at = 0
        while at < len(data):
            size = self.random.randint(1, self.random.choice([3, 100, 20000])) if self.random else len(data)
            yield data[at:at + size]
            at += size

    def send(self, data):
        for piece in self.pieces(data):
            self.control.sendall(piece)

    def expect(self, reply):
        assert self.control.recv(len(reply), socket.MSG_WAITALL) == reply

    def write(self, cpu, data):
        with open(self.directory / f"trace-path-cpu{cpu}.out", "wb", buffering=0) as fifo:
            for piece in self.pieces(data):
                fifo.write(piece)

    def shred(self, seed):
        self.random = random.Random(seed)

    def greet(self):
        self.send(GREETING)

    def open(self, cpus="2"):
        self.greet()
        self.expect(WELCOME)
        self.send(INIT[:8] + struct.pack(">I", int(cpus)) + INIT[12:])

    def describe(self, metadata=METADATA):
        self.open()
        self.expect(ACCEPTANCE)
        self.send(metadata)

    def pages(self, times="1"):
        for cpu in (0, 1):
            self.write(cpu, (SAMPLE / f"cpu{cpu}.bin").read_bytes() * int(times))

    def record(self):
        self.describe()
        self.pages()
        self.send(CLOSE)

    def replay(self, path):
        """Sends a version 6 trace.dat with two CPUs, as the client would have while recording it."""
        file = Path(path).read_bytes()
        head = file[:file.index(b"options  \0") - 4]
        pieces = [head[at:at + 8000] for at in range(0, len(head), 8000)]
        self.describe(b"".join(struct.pack(">III", 12 + len(piece), 6, len(piece)) + piece for piece in pieces)
                      + METADATA[-8:])
        for cpu in (0, 1):
            offset, size = struct.unpack_from("<QQ", file, file.index(b"flyrecord\0") + 10 + 16 * cpu)
            self.write(cpu, file[offset:offset + size])
        self.send(CLOSE)

    def garbage(self):
        self.send(b"\xff" * 100_003)

    def stale(self):
        self.write(0, b"left over")

    def hold(self):
        print("holding", flush=True)
        while self.control.recv(4096):
            pass


if __name__ == "__main__":
    client = Client(sys.argv[1])
    for step in sys.argv[2:]:
        name, *arguments = step.split(":")
        getattr(client, name)(*arguments)
