"""Reads recordings through stock trace-cmd alone, so that no vtrace code judges its own output."""
import json
import re
import tempfile
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .commands import run

# trace-cmd 3.3 prints the interrupt and preemption flags behind the CPU.
LINE = re.compile(r"\s*(?:(?P<file>\d+)\.dat:)?\s*(?P<task>.*?)-(?P<pid>\d+) +\[(?P<cpu>\d+)\] *(?:[^\s:]+ +)?"
                  r"(?P<time>[\d.]+): (?P<name>\w+): *(?P<text>.*)")
MARKER = re.compile(r"(\S+) cpu=(\d+) seq=(\d+)")
FOR_EVER = float("inf")


class Event(NamedTuple):
    file: int  # position among the files given to report()
    task: str
    pid: int
    cpu: int
    time: int  # nanoseconds
    name: str
    text: str


def report(*files, raw=False):
    """The events of trace.dat files, as 'trace-cmd report' merges them."""
    with tempfile.TemporaryDirectory() as links:
        inputs = []
        for number, file in enumerate(files):
            Path(links, f"{number}.dat").symlink_to(Path(file).resolve())
            inputs += ["-i", f"{number}.dat"]
        output = run("trace-cmd", "report", "-t", *(["-R"] if raw else []), *inputs, cwd=links).stdout
    return [Event(int(m["file"] or 0), m["task"], int(m["pid"]), int(m["cpu"]), int(m["time"].replace(".", "")),
                  m["name"], m["text"]) for m in map(LINE.match, output.splitlines()) if m]


def markers(events, tag="marker"):
    """For each CPU, the numbers of the markers from 'guest-load markers', in the order of the file."""
    found = defaultdict(list)
    for event in events:
        if event.name == "print" and (m := MARKER.search(event.text)) and m[1] == tag:
            assert int(m[2]) == event.cpu, f"{event} is filed under another CPU than wrote it"
            found[event.cpu].append(int(m[3]))
    return dict(found)


def arm64_exits(file):
    """How many exits of each name an arm64 host's file has. A trap is named by its class, and WFx by kvm_wfx_arm64."""
    stock = run("trace-cmd", "report", "-N", "-i", file).stdout
    exits = Counter(trap if kind == "TRAP" else kind
                    for kind, trap in re.findall(r"kvm_exit: +(\w+): HSR_EC: \w+ \((\w*)\)", stock))
    for event in report(file, raw=True):
        if event.name == "kvm_wfx_arm64":
            exits.update({"WFx": -1, {"is_wfe=0": "WFI", "is_wfe=1": "WFE"}[event.text.split()[-1]]: 1})
    return +exits


def options(file, name):
    """The text of each option of that name in a trace.dat file."""
    dump = run("trace-cmd", "dump", "--options", "-i", file).stdout
    return [body for kind, body in re.findall(r"\[Option (\w+)[^\n]*\n(.*?)(?=\[Option |\Z)", dump, re.S)
            if kind == name]


def vcpu_threads(host, guest):
    """The host thread of each guest CPU, as the host's file gives them for this guest's file."""
    [trace_id] = [body.split()[0] for body in options(guest, "TRACEID")]
    [entry] = [body for body in options(host, "GUEST") if trace_id in body.split()]
    return {int(cpu): int(pid) for cpu, pid in re.findall(r"(\d+) (\d+) \[guest cpu", entry)}


class Runs:
    """The closed intervals in which one thread ran guest code."""

    def __init__(self, changes):
        self.starts, self.ends = [], []
        if changes and not changes[0][1]:
            changes = [(-FOR_EVER, True), *changes]
        for (time, running), (until, _) in zip(changes, [*changes[1:], (FOR_EVER, False)]):
            if running:
                self.starts.append(time)
                self.ends.append(until)

    def distance(self, time):
        """Nanoseconds from this time to the nearest interval."""
        before, after = bisect_right(self.starts, time) - 1, bisect_left(self.starts, time)
        gaps = [max(0, time - self.ends[before])] if before >= 0 else []
        gaps += [start - time for start in self.starts[after:after + 1]]
        return min(gaps, default=FOR_EVER)


@dataclass
class Verdict:
    by: str  # "kvm" or "sched": which host events say when a vCPU ran
    placed: int = 0
    misplaced: int = 0
    beyond_host: int = 0
    worst_ns: float = 0  # how far the worst misplaced event is from its vCPU's running time
    cpus: set = field(default_factory=set)
    misses: list = field(default_factory=list, repr=False)  # the time and the distance of each misplaced event

    def count(self, events, runs, span, shift_ns):
        """Judges events by the Runs of their CPUs, which are known from the first to the last time of the span."""
        for event in events:
            time = event.time + shift_ns
            self.cpus.add(event.cpu)
            if not span[0] <= time <= span[1]:
                self.beyond_host += 1
            elif distance := runs.get(event.cpu, Runs([])).distance(time):
                self.misplaced += 1
                self.misses.append((time, distance))
                self.worst_ns = max(self.worst_ns, distance)
            else:
                self.placed += 1
        return self

    @property
    def flawless(self):
        return self.placed > 0 and self.misplaced == 0 and self.beyond_host == 0


def judge(host, guest, shift_ns=0, former_threads=()):
    """The causal test of a merge: a guest event can happen only while its vCPU runs."""
    threads = vcpu_threads(host, guest)
    events = report(host, guest, raw=True)
    host_events = [event for event in events if event.file == 0]
    changes = {"kvm": defaultdict(list), "sched": defaultdict(list)}
    holders = {}
    for event in host_events:
        if event.name in ("kvm_entry", "kvm_exit"):
            changes["kvm"][event.pid].append((event.time, event.name == "kvm_entry"))
        elif event.name == "sched_switch":
            pids = {side: int(pid) for side, pid in re.findall(r"\b(prev|next)_pid=(\d+)", event.text)}
            since, holder = holders.get(event.cpu, (None, pids["prev"]))
            if holder != pids["prev"]:
                # Some kernels record no switch away from certain tasks. This thread may have run since the last one.
                earlier = changes["sched"][pids["prev"]]
                earlier.append((max(since, earlier[-1][0]) if earlier else since, True))
            holders[event.cpu] = event.time, pids["next"]
            for side, pid in pids.items():
                changes["sched"][pid].append((event.time, side == "next"))

    verdict = Verdict("kvm" if changes["kvm"].keys() & threads.values() else "sched")
    for cpu, pid in reversed(former_threads):
        changes[verdict.by][threads[cpu]][:0] = changes[verdict.by][pid]
    runs = {cpu: Runs(changes[verdict.by][pid]) for cpu, pid in threads.items()}
    span = host_events[0].time, host_events[-1].time
    return verdict.count((event for event in events if event.file == 1), runs, span, shift_ns)


class Session:
    """A sealed session's directory."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.manifest = json.loads((self.directory / "session.json").read_text())
        self.host_file = self.directory / "trace.dat"
        self.guests = [machine for machine in self.manifest["machines"] if machine["role"] == "guest"]

    @property
    def guest(self):
        """The manifest's entry for the session's only guest file."""
        [only] = self.guests
        return only

    def events(self, machine=None, raw=False):
        """The events of one entry of the manifest, by default the only guest."""
        return report(self.directory / (machine or self.guest)["file"], raw=raw)

    def judge(self, guest=None, shift_ns=0):
        guest = guest or self.guest
        return judge(self.host_file, self.directory / guest["file"], shift_ns, guest.get("former_vcpu_threads", []))
