"""Every verb and bus method, under the sanitizers and under valgrind, which also sees into the libraries.

'./dev test sanitize' builds the programs.
"""
import json
import re
import xml.etree.ElementTree as ElementTree

import pytest

from support.analyzer import make_session
from support.commands import BUILD, ROOT, run, wait_for
from support.guest_agent import start_guest_agent
from support.peer import Peer
from support.recorder import await_files, await_tracing, numbered, sealed, sessions_of, write_markers
from support.stalls import await_explained
from support.traces import markers

pytestmark = pytest.mark.sanitized

FINDING = 99
# libvirt and GLib are not instrumented, so ThreadSanitizer cannot see their locks. These sanitizers need the address
# space laid out without randomisation.
SANITIZED = ["env", f"UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1:exitcode={FINDING}",
             f"ASAN_OPTIONS=exitcode={FINDING}",
             f"TSAN_OPTIONS=suppressions={ROOT}/tests/system/support/tsan-suppressions", "setarch", "-R"]
VALGRIND = ["valgrind", "--quiet", "--fair-sched=yes", f"--error-exitcode={FINDING}"]
# How to run the daemon, and the two programs that have no threads.
CHECKERS = {
    "address": ([*SANITIZED, ROOT / "build-sanitize/daemon/vtraced"], SANITIZED, ROOT / "build-sanitize"),
    "threads": ([*SANITIZED, ROOT / "build-threads/daemon/vtraced"], [], BUILD),
    "valgrind": (["env", f"LD_PRELOAD={BUILD}/tests/lab/pidfd.so", *VALGRIND, BUILD / "daemon/vtraced"],
                 VALGRIND, BUILD),
}


class Program:
    """Runs a program under a checker, and knows which of its verbs it has not been run with."""

    def __init__(self, lab, checker, path):
        self.lab, self.command = lab, [*checker, path]
        listing = re.split(r"(?im)^(?:subcommands|verbs):", run(path, "--help").stdout)[1]
        self.unused = set(re.findall(r"(?m)^  ([a-z-]+) ", listing))
        assert len(self.unused) > 5

    def __call__(self, verb, *arguments, status=0):
        self.unused.discard(verb)
        done = self.lab.run(*self.command, verb, *arguments, check=False)
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), done.stderr
        return done.stdout.strip()


def bus_methods():
    return {(interface.get("name"), method.get("name")) for file in (ROOT / "dbus").glob("*.xml")
            for interface in ElementTree.parse(file).iter("interface") for method in interface.iter("method")}


def record_in_every_way(lab, ctl):
    """Returns a flight recorder that is still open, and a sealed session's directory."""
    ctl("start", "guest1", "guest2", "-e", "shed", status=1)
    peer = Peer(lab)
    window = ctl("start", "guest1", peer.name, "--keep-last", "4M")
    other = ctl("start", "guest2", "--packets")
    peer.send_markers(0, 3000)
    write_markers(lab, "guest2", 1000)
    ctl("events", "guest1")
    ctl("remove", ctl("snapshot", window))
    ctl("record", "guest1", "-e", "irq", "--duration", "100ms")
    ctl("record", "guest1", "--kprobe", "vfs_raed", status=1)
    ctl("record", "guest1", "-p", "function", "-l", "vfs_symlink", "--stacks", "sched_switch", "--duration", "100ms")
    for name in ([], [window], ["guest1"]):
        ctl("status", *name)
    peer.send_pages(0, b"not a page")
    lab.in_guest("guest2", "agentctl stop; agentctl start")
    await_files(lab, other, 3)
    lab.sh("virsh suspend guest1; virsh resume guest1; labctl restart libvirtd")
    ctl("list")
    ctl("metrics")
    ctl("top", "-n", "2")
    directory = ctl("stop", other)
    session = lab.fetch(directory)
    assert markers(session.events(session.guests[0])) == numbered(1000)
    ctl("sessions")
    return window, directory


def watch_a_stall(lab, ctl):
    ctl("watch", "--all", "--stall", "1min")
    ctl("watch", "guest2", "--agent", "--stall", "500ms")
    lab.sh("virsh suspend guest2; sleep 1; virsh resume guest2")
    ctl("status", await_explained(lab)["id"])
    ctl("sessions")
    ctl("record", "--all", "--no-agent", "--duration", "100ms")
    ctl("unwatch", "guest2")
    ctl("unwatch", "--all")


def change_guests(lab, ctl):
    guest = lab.define("changing", "--no-agent")
    ctl("setup", guest, "--fifo")
    ctl("setup", guest, "--undo")
    ctl("enable", guest, "--duration", "10min")
    lab.run("virsh", "start", guest)
    start_guest_agent(lab, guest)
    ctl("install-agent", guest)
    await_tracing(lab, guest)
    ctl("disable", guest)
    ctl("attach", "twin", "--pid", lab.sh(f"cat /run/libvirt/qemu/{guest}.pid"))
    ctl("detach", "twin")

    # The guest's object goes while a call on it is under way.
    lab.in_guest(guest, "kill -STOP $(pidof vtrace-agent)")
    sealed(lab, ctl("stop", sessions_of(lab, "boot")[0]["id"]).split("/")[-1])
    listing = lab.spawn(*ctl.command, "events", guest)
    lab.run("labctl", "remove", guest)
    assert listing.wait() == 1, listing.stderr.read()


def analyse_in_every_way(lab, vtrace, directory):
    out = lab.scratch()
    for form in ("html", "perfetto", "ctf"):
        vtrace("export", directory, "--format", form, "-o", out / form)
        vtrace("export", directory, "--format", form, "--only", "guest2", "-o", out / f"only.{form}")
    pair = ROOT / "tests/data/kvm-pair"
    vtrace("merge", "--host", pair / "trace.dat", "--guest", pair / "trace-g1.dat", "-o", out / "m")
    vtrace("why", pair, "--task", "sh")
    vtrace("diff", directory, out / "m")
    # Long enough to be read on a second thread.
    long = make_session(out / "long", 150_000, "--compress", "--lossy")
    vtrace("diff", long, long)
    # A verb fails where the recording lacks its events, which is a path too.
    for verb in sorted(vtrace.unused):
        for session in (directory, out / "m"):
            vtrace(verb, session, status=(0, 1))


@pytest.mark.parametrize("checker", CHECKERS)
def test_no_verb_and_no_method_has_a_finding(lab, checker):
    daemon_command, prefix, build = CHECKERS[checker]
    log, calls = lab.scratch() / "log", lab.scratch() / "calls"
    lab.configure({"agent_timeout": "30s"})
    lab.sh("labctl stop vtraced")
    monitor = lab.spawn("sh", "-c", 'exec busctl monitor --json=short --match type=method_call >"$0"', calls)
    assert "Monitoring" in monitor.stderr.readline()
    daemon = lab.spawn("sh", "-c", 'exec "$@" 2>"$0"', log, *daemon_command)
    wait_for(lambda: daemon.poll() is not None or lab.run("vtracectl", check=False).returncode == 0, "the daemon")
    ctl, vtrace = Program(lab, prefix, build / "client/vtracectl"), Program(lab, prefix, build / "analyzer/vtrace")

    try:
        window, directory = record_in_every_way(lab, ctl)
        change_guests(lab, ctl)
        watch_a_stall(lab, ctl)
    finally:
        daemon.terminate()
        assert daemon.wait() == 0 and not re.search(r"Sanitizer|^==\d+==", log.read_text(), re.M), log.read_text()
    assert lab.fetch(window).manifest["ended_by"] == "daemon-stop"
    if prefix:
        analyse_in_every_way(lab, vtrace, directory)

    called = {(call.get("interface"), call["member"]) for call in map(json.loads, calls.read_text().splitlines())}
    assert ctl.unused == set() and bus_methods() - called == set()
