"""A guest's bytes are untrusted: whatever it sends meets a limit of docs/reliability.md, and costs nobody else."""
import json
import random
import struct

import pytest

from support import peer as wire
from support.commands import wait_for
from support.peer import Peer
from support.recorder import MIB, await_on_disk, daemon_directory, memory_bytes, numbered, sealed, write_markers
from support.traces import markers

NOISE = random.Random(1).randbytes(MIB)


def peer_that(lab, **steps):
    return type("Hostile", (Peer,), steps)(lab)


def for_ever(send):
    def step(self, _):
        while True:
            send(self)
    return step


@pytest.fixture
def lab(lab):
    """Every test here ends with a daemon that answers, and that has stayed within its memory."""
    lab.configure({"agent_timeout": "3s"})
    yield lab
    assert lab.ctl("status")["libvirt_connected"]
    assert memory_bytes((daemon_directory(lab) / "status").read_text(), "VmHWM") < 80e6


def trickle(self, _):
    self.control.sendall(self.frame(wire.WELCOME)[:1])
    self.closed.wait(60)


@pytest.mark.parametrize("steps, complaint", [
    ({"greet": for_ever(lambda self: self.control.sendall(NOISE))}, "16 MiB that are not frames"),
    ({"greet": for_ever(lambda self: self.data.sendall(b"\xf7VTR" * 4096))}, "16 MiB that are not frames"),
    ({"greet": lambda self, _: self.control.sendall(wire.header(wire.WELCOME, self.nonce, 0, 2**32 - 1))},
     "over the limit"),
    ({"greet": lambda self, _: self.say(wire.WELCOME, 0, b"[" * 100000)}, "malformed"),
    ({"greet": trickle}, "No vtrace-agent answered"),
    ({"cpus": 1000000}, "claims 1000000 CPUs"),
    ({"page_size": 1 << 20}, "pages of 1048576 bytes"),
    ({"configure": for_ever(lambda self: self.say(wire.METADATA, wire.SYMBOLS, NOISE[:100000]))}, "limit of 64 MiB"),
    ({"configure": for_ever(lambda self: self.say(wire.METADATA, wire.FORMAT, b"a\nb"))}, "limit of 16 MiB"),
    ({"configure": for_ever(lambda self: self.say(wire.WELCOME))}, "floods the control port"),
    ({"configure": lambda self, _: self.send_pages(0, self.page(0, 0))}, "pages out of turn"),
], ids=["garbage", "magic only", "huge length", "deep JSON", "a byte a minute", "a million CPUs", "huge pages",
        "endless symbols", "endless formats", "endless chatter", "early pages"])
def test_a_start_is_refused(lab, steps, complaint):
    done = lab.run("vtracectl", "start", peer_that(lab, **steps).name, "--no-host", check=False)
    assert done.returncode == 1 and complaint in done.stderr
    assert lab.ctl("sessions")["sessions"] == []


def test_the_largest_real_guest_is_within_the_limits(lab):
    def configure(self, argument):
        symbols = b"ffffffff81000000 T a_symbol_of_some_length\n" * 3000
        for _ in range(63 * MIB // len(symbols)):
            self.say(wire.METADATA, wire.SYMBOLS, symbols)
        Peer.configure(self, argument)
    peer = peer_that(lab, cpus=1024, page_size=65536, configure=configure)
    lab.start(peer.name, "--no-host")
    for cpu in range(1024):
        peer.send_markers(cpu, 1)
    assert markers(lab.stop(peer.name).events()) == numbered(1024, cpus=1024)


@pytest.mark.parametrize("offence, ended_by", [
    (lambda peer: peer.data.sendall(wire.header(wire.PAGES, peer.nonce, 0, 2**31)), "protocol-error"),
    (lambda peer: peer.send_pages(2**40, peer.page(0, 0)), "protocol-error"),
    (lambda peer: peer.send_pages(0, b"short"), "protocol-error"),
    (lambda peer: peer.in_background(lambda: peer.data.sendall(NOISE)), "protocol-error"),
    (lambda peer: peer.in_background(lambda: peer.control.sendall(peer.frame(wire.PONG) * 1000)), "protocol-error"),
    (lambda peer: peer.in_background(lambda: peer.send_pages(1, bytes(MIB))), "max-size"),
    (lambda peer: peer.in_background(lambda: peer.say(wire.METADATA, wire.TASKS, b"1 x\n" * 30000)), "max-size"),
], ids=["huge frame", "no such CPU", "part of a page", "garbage", "flood of messages", "flood of pages",
        "flood of names"])
def test_an_offence_ends_that_guest_alone(lab, offence, ended_by):
    peer = Peer(lab)
    session = lab.start(peer.name, "guest1", "--max-size", "100M", "-e", "ftrace:print")
    peer.send_markers(0, 10)
    await_on_disk(lab, session, "marker cpu=0 seq=9")
    offence(peer)
    wait_for(lambda: lab.ctl("status", peer.name)["session"] is None, "the offender to be dropped")
    write_markers(lab, "guest1", 100)

    session = lab.stop(session)
    entries = {guest["name"]: guest for guest in session.guests}
    assert markers(session.events(entries["guest1"])) == numbered(100) and entries["guest1"]["ended_by"] == "stop"
    assert markers(session.events(entries["peer"])) == {0: list(range(10))} and entries["peer"]["ended_by"] == ended_by


def test_a_bad_page_header_hides_no_other_page(lab):
    peer = Peer(lab)
    lab.start(peer.name, "--no-host")
    peer.send_pages(0, b"".join(peer.page(0, n, length=5000 if n in (0, 5) else None) for n in range(10)))
    stopped = lab.run("vtracectl", "stop", peer.name)
    assert markers(lab.fetch(stopped.stdout.strip()).events()) == {0: [1, 2, 3, 4, 6, 7, 8, 9]}
    assert "2 damaged page(s)" in stopped.stderr


def test_absurd_clock_samples_are_not_presented_as_a_sync(lab):
    clock = random.Random(2)
    peer = peer_that(lab, pong=lambda self, number: self.say(wire.PONG, number, struct.pack(
        "<QII", clock.getrandbits(64), clock.getrandbits(32), clock.getrandbits(32))))
    lab.start(peer.name)
    peer.send_markers(0, 10)
    session = lab.stop(peer.name)
    assert session.guest["clock"] == {"method": "none", "error_ns": None}
    assert markers(session.events()) == {0: list(range(10))}


def test_a_guests_text_stays_text(lab):
    nasty = "\x1b[2J\x07\u202e"
    peer = peer_that(lab, configure=lambda self,
                     _: self.say(wire.ERROR, 0, {"kind": "failed", "message": nasty + "\0"}))
    shown = lab.run("vtracectl", "start", peer.name, "--no-host", check=False).stderr + lab.sh("labctl log vtraced")
    assert "\\x1b[2J\\x07\\xe2\\x80\\xae" in shown and not set(shown) & set("\x1b\x07\u202e\0")


def test_invalid_utf8_and_a_false_name_change_nothing(lab):
    def greet(self, _):
        self.data.sendall(self.frame(wire.LANE_READY))
        self.say(wire.WELCOME, 0, {"agent": "\x1b[2J", "name": "guest1", "uuid": "../../x"})

    peer = peer_that(lab, greet=greet)
    session = lab.start(peer.name, "--no-host")
    peer.say(wire.METADATA, wire.TASKS, b"\xff\xfe\n\n77\n-1 x\n77 \xff\xc0bad\n")
    peer.send_markers(0, 1)
    # Frames of another connection are not this guest's, whatever they say.
    peer.data.sendall(wire.header(wire.PAGES, peer.nonce ^ 1, 1, 4096) + peer.page(1, 0))
    session = lab.stop(session)
    assert (session.guest["name"], session.guest["file"], session.guest["agent"]) == ("peer", "trace-peer.dat",
                                                                                      "\\x1b[2J")
    assert [event.task[-3:] for event in session.events()] == ["bad"]


def test_a_guest_that_never_finishes_cannot_hold_up_a_stop(lab):
    peer = peer_that(lab, flush=lambda self, _: self.closed.wait())
    session = lab.start(peer.name, "--no-host")
    peer.send_markers(0, 10)
    peer.data.sendall(peer.frame(wire.PAGES, 0, peer.page(0, 10))[:100])
    assert json.loads(lab.run("vtracectl", "stop", "--json", session).stdout)["state"] == "complete"
    assert markers(sealed(lab, session).events()) == {0: list(range(10))}
