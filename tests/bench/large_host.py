"""A host of 256 CPUs and 200 VMs that has 5 million events a second, simulated in the flat lab.

vtraced is the real one, under a watch and with every VM in one session. Its rings are FIFOs, and its VMs those
of many_vms.py.
"""
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from against_limit import settle
from many_vms import cpu_seconds, stand_in_vms
from support.analyzer import results
from support.commands import BUILD
from support.lab import Lab

CPUS, VMS, RATE, SECONDS = 256, 200, 5_000_000, 5
RING_BYTES = 512 * 1024  # as in host_rings.cpp


def send(rings, seconds):
    """Returns how many events were sent and lost, and in what time."""
    print(round(1000 * seconds), file=rings.stdin, flush=True)
    return map(float, rings.stdout.readline().split())


def catch_up(daemon, rings, figures):
    """How fast the daemon empties rings that have all filled up. Returns the events that they held."""
    def bytes_read():
        return int(re.search(r"rchar: (\d+)", Path(f"/proc/{daemon.pid}/io").read_text())[1])

    os.kill(daemon.pid, signal.SIGSTOP)
    sent, lost, _ = send(rings, 0.5)
    settle()
    goal, before, began = bytes_read() + 0.95 * CPUS * RING_BYTES, cpu_seconds([daemon.pid]), time.monotonic()
    os.kill(daemon.pid, signal.SIGCONT)
    while bytes_read() < goal:
        time.sleep(0.002)
    took = time.monotonic() - began
    figures.add("large host: processors at work", (cpu_seconds([daemon.pid]) - before) / took)
    figures.add("large host: catching up", 0.95 * (sent - lost) / took / 1e6)
    return sent - lost


def one_round(lab, figures):
    per_cpu = lab.scratch()
    daemon, pids = stand_in_vms(lab, VMS, LD_PRELOAD=BUILD / "tests/bench/other-cpus.so", BENCH_PER_CPU=per_cpu)
    vcpus = [thread for pid in pids for thread in sorted(os.listdir(f"/proc/{pid}/task"), key=int)[1:5]]
    command = [BUILD / "tests/bench/bench-host-rings", per_cpu, CPUS, RATE, *vcpus]
    with lab.spawn("setsid", *command, stdin=subprocess.PIPE) as rings:
        assert rings.stdout.readline(), rings.stderr.read()
        # Between the bursts, half of the vCPUs seem to wait. That is not to be saved as a stall.
        lab.sh("vtracectl watch --all --stall 1min")
        session = lab.start("--all", "--no-agent", "--max-size", "8G")
        settle()
        before = cpu_seconds([daemon.pid])
        sent, lost, seconds = send(rings, SECONDS)
        figures.add("large host: the daemon's time for an event", 1e9 * (cpu_seconds([daemon.pid]) - before) / sent)
        figures.add("large host: rate", sent / seconds / 1e6)
        backlog = catch_up(daemon, rings, figures)
        began = time.monotonic()
        directory = lab.ctl("stop", session)["directory"]
        figures.add("large host: stop", time.monotonic() - began)
        lab.sh("vtracectl unwatch --all")
    began = time.monotonic()
    kept = results("report", directory)["machines"][0]["events"]
    figures.add("large host: report", time.monotonic() - began)
    assert kept == sent - lost + backlog, (kept, sent, lost, backlog)
    figures.add("large host: lost", lost)


def measure(figures, repeats):
    for _ in range(repeats):
        lab = Lab.up("flat", guests=0)
        try:
            one_round(lab, figures)
        finally:
            lab.down()
    figures.compare(f"Events from {CPUS} CPUs and {VMS} VMs", "million a second", "large host: rate")
    figures.add("large host: lost in all runs", sum(figures.samples["large host: lost"]))
    figures.compare("Lost", "", "large host: lost in all runs", at_most=0)
    figures.compare("The daemon's CPU time for each", "ns", "large host: the daemon's time for an event")
    figures.compare("Catching up with full rings", "million a second", "large host: catching up")
    figures.compare("The processors that the daemon keeps busy with that", "", "large host: processors at work")
    figures.compare(f"Stopping after {SECONDS} s", "s", "large host: stop")
    figures.compare("The report", "s", "large host: report")
