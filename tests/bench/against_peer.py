"""vtrace against 'trace-cmd record -A' in the KVM lab: the same guest, events and workloads, in turns."""
import re
import sys
from functools import cache
from pathlib import Path

from support.commands import run
from support.lab import INSTANCES, HostDied, Lab
from support.recorder import unplug_channels
from support.traces import report

CALLS = 300_000
SYSCALLS = f"guest-bench getppid {CALLS}"
COMPUTE = "guest-bench compute 400000000"
QUIET = ["sched", "timer", "kmem"]
IDLE_SECONDS = 6
UNREAD = "/sys/kernel/tracing/instances/unread"
PEERS = ["trace-cmd", "trace-cmd --compression none", "trace-cmd with our buffers"]

# Runs the recorder around a workload, and prints the lab's own clock at each step.
SCRIPT = """began=$(date +%s.%N)
{recorder} sh -c 'echo recording $(date +%s.%N); {workload} | sed "s/^/took /"; echo done $(date +%s.%N)'
echo began $began; echo finished $(date +%s.%N)"""


def in_guest(workload):
    return f'in-guest guest1 "{workload}"'


@cache
def host_events(lab):
    """Those that vtraced records."""
    session = lab.start("guest1", "--no-agent")
    events = lab.sh(f"cat {INSTANCES}/*{session}/set_event").split()
    lab.tidy()
    return events


def record(lab, recorder, workload):
    output = lab.sh(SCRIPT.format(recorder=recorder, workload=workload))
    times = {word: float(value) for word, value in re.findall(r"(began|recording|took|done|finished) ([\d.]+)", output)}
    return times, output


def with_vtrace(lab, events, workload, options=""):
    times, output = record(lab, f"vtracectl record -q guest1 {options} -e {','.join(events)} --", workload)
    [directory] = re.findall(r"/var/lib/vtrace/sessions/\S+", output)
    session = lab.fetch(directory)
    times["bytes"] = sum(file.stat().st_size for file in session.directory.iterdir())
    lab.run("vtracectl", "remove", directory)
    return times, session.directory / session.guest["file"], session.guest["buffer_bytes"]


def with_peer(lab, events, workload, options=""):
    host, guest = (" ".join(f"-e {event}" for event in names) for names in (host_events(lab), events))
    compression = "--compression none" if "none" in options else ""
    size = options if "-b" in options else ""
    # The sleep gives its agent time to listen, and is not counted.
    agent = lab.in_guest("guest1", "trace-cmd agent --notimeout >/dev/null 2>&1 & echo $!; sleep 0.5")
    times, _ = record(lab, f"mkdir -p /var/tmp/peer; cd /var/tmp/peer; trace-cmd record --notimeout {compression} "
                           f"{host} {size} -A guest1 {guest} {size}", workload)
    lab.in_guest("guest1", f"kill {agent}; cd /sys/kernel/tracing; echo >set_event; echo 1408 >buffer_size_kb")
    copy = lab.scratch()
    lab.sh(f"cp /var/tmp/peer/*.dat {copy}; rm -r /var/tmp/peer")
    times["bytes"] = sum(file.stat().st_size for file in copy.iterdir())
    return times, copy / "trace-guest1.dat"


def enabling(events):
    return f"""mkdir {UNREAD}; echo x86-tsc >{UNREAD}/trace_clock
        for event in {' '.join(events)}; do echo $event >>{UNREAD}/set_event; done"""


def unread(lab, events, workload, host_too=False):
    """The workload's time with ftrace writing to a ring that nobody reads."""
    lab.in_guest("guest1", enabling(events))
    if host_too:
        lab.sh(enabling(host_events(lab)))
    seconds = float(lab.sh(workload))
    lab.sh(f"in-guest guest1 'rmdir {UNREAD}'; [ ! -d {UNREAD} ] || rmdir {UNREAD}")
    return seconds


def kept_percent(file: Path):
    count = run("sh", "-c", 'trace-cmd report -R -i "$0" | grep -c "sys_e.*id=110 "', file, check=False).stdout
    return 100 * int(count) / (2 * CALLS)


def add_idle_run(figures, tool, _times, file, *_):
    """The share of the events in which the tracer takes part: over the whole file, and over its middle 3 s."""
    events = report(file)
    middle = (events[0].time + events[-1].time) / 2
    steady = [event for event in events if abs(event.time - middle) < 1.5e9]
    for name, chosen in (("whole", events), ("steady", steady)):
        own = [event for event in chosen if tool in event.task or tool in event.text]
        figures.add(f"idle share, {name}: {tool}", 100 * len(own) / max(len(chosen), 1))
    figures.add(f"idle events, whole: {tool}", len(events))
    figures.add(f"idle events, steady: {tool}", len(steady))
    figures.add(f"idle rate: {tool}", len(own) / 3)


def first_start(lab, figures):
    unplug_channels(lab, "guest1")
    lab.sh("labctl restart vtraced")
    times, *_ = with_vtrace(lab, ["sched"], "true")
    figures.add("first start: vtrace", times["recording"] - times["began"])
    lab.sh("rm -r /var/lib/vtrace/symbols/*-*")
    times, *_ = with_vtrace(lab, ["sched"], "true")
    figures.add("first start of a boot: vtrace", times["recording"] - times["began"])


def add_shares_of_cost(lab, figures, name, events, workload):
    """What ftrace itself costs, and each side alone: these say where a slowdown comes from."""
    figures.add(f"{name}: unread ring", unread(lab, events, workload))
    figures.add(f"{name}: vtrace --no-host", with_vtrace(lab, events, workload, "--no-host")[0]["took"])
    figures.add(f"{name}: unread rings in guest and host", unread(lab, events, workload, host_too=True))


def syscalls(lab, figures):
    def add_run(tool, times, file):
        figures.add(f"start: {tool}", times["recording"] - times["began"])
        figures.add(f"finish: {tool}", times["finished"] - times["done"])
        figures.add(f"start and finish: {tool}",
                    times["finished"] - times["done"] + times["recording"] - times["began"])
        figures.add(f"syscalls: {tool}", times["took"])
        figures.add(f"busy files: {tool}", times["bytes"] / 1e6)
        figures.add(f"kept: {tool}", kept_percent(file))
        file.unlink()

    job = ["raw_syscalls"], in_guest(SYSCALLS)
    add_shares_of_cost(lab, figures, "syscalls", *job)
    times, file, buffer_bytes = with_vtrace(lab, *job)
    add_run("vtrace", times, file)
    for tool, options in zip(PEERS, ("", "none", f"-b {buffer_bytes // 1024}")):
        add_run(tool, *with_peer(lab, *job, options))


def compute(lab, figures):
    job = QUIET, in_guest(COMPUTE)
    add_shares_of_cost(lab, figures, "compute", *job)
    figures.add("compute: vtrace", with_vtrace(lab, *job)[0]["took"])
    figures.add("compute: trace-cmd", with_peer(lab, *job)[0]["took"])


def idle(lab, figures):
    job = ["sched"], f"sleep {IDLE_SECONDS}"
    add_idle_run(figures, "vtrace", *with_vtrace(lab, *job))
    add_idle_run(figures, "trace-cmd", *with_peer(lab, *job))


def short(lab, figures):
    job = ["sched"], "sleep 2"
    figures.add("short files: vtrace", with_vtrace(lab, *job)[0]["bytes"] / 1e6)
    figures.add("short files: trace-cmd", with_peer(lab, *job)[0]["bytes"] / 1e6)


def one_round(figures, lab_name):
    """In a lab of its own, so that it inherits nothing that other recordings have left in the guest."""
    lab = Lab.up(lab_name, guests=1)
    try:
        lab.in_guest("guest1", "lab-hold 'timer/*' 'kmem/*'")
        for step in (first_start, syscalls, compute, idle, short):
            step(lab, figures)
    finally:
        lab.down()


def measure(figures, repeats, lab_name):
    for _ in range(repeats):
        try:
            one_round(figures, lab_name)
        except HostDied as console:
            print(f"The lab's host died, so this round begins again. Its console:\n{console}", file=sys.stderr)
            one_round(figures, lab_name)

    def of_peers(name):
        return f"{name}: vtrace", [f"{name}: {peer}" for peer in PEERS]

    figures.compare("Command to recording", "s", *of_peers("start"), at_most=0.25)
    figures.compare("The first, hot-plugging start", "s", "first start: vtrace", ["start: vtrace"], at_most=2)
    figures.compare("The first after a guest's boot, with channels", "s", "first start of a boot: vtrace",
                    ["start: vtrace"], at_most=2)
    figures.compare("End of the workload to finished files", "s", *of_peers("finish"), at_most=0.25)
    figures.compare("Start and finish together", "s", *of_peers("start and finish"), at_most=0.05)
    figures.compare("The files of a 2 s recording", "MB", "short files: vtrace", ["short files: trace-cmd"],
                    at_most=0.5)
    # Only with our buffers does the peer come near to keeping the same events.
    figures.compare("The files of the system calls", "MB", "busy files: vtrace", [f"busy files: {PEERS[2]}"], at_most=1)
    figures.add("kept at worst: vtrace", min(figures.samples["kept: vtrace"]))
    figures.compare("Events kept of the system calls", "%", "kept at worst: vtrace", at_least=100)
    figures.compare("The same, over trace-cmd", "%", *of_peers("kept"), best=max)
    for name, title, peers, target in (("syscalls", "Guest time for the system calls", PEERS, 1.15),
                                       ("compute", "A CPU-bound program", PEERS[:1], 1.01)):
        ours, baseline = f"{name}: vtrace", [f"{name}: unread ring"]
        figures.compare(f"{title}, over an unread ring", "s", ours, baseline, at_most=target,
                        or_noise=name == "compute")
        figures.compare("The same, with the host not traced", "s", f"{ours} --no-host", baseline)
        figures.compare("The same, over unread rings on both sides", "s", ours,
                        [f"{name}: unread rings in guest and host"])
        figures.compare("The same, over trace-cmd", "s", ours, [f"{name}: {peer}" for peer in peers])
    figures.compare("The tracer's events in an idle guest", "a second", "idle rate: vtrace", at_most=0)
    for span, title in (("whole", "from start to stop"), ("steady", "in the middle 3 s")):
        figures.compare(f"The tracer's share of an idle guest's events, {title}", "%", f"idle share, {span}: vtrace",
                        [f"idle share, {span}: trace-cmd"], at_most=1)
        figures.compare("Those events", "", f"idle events, {span}: vtrace", [f"idle events, {span}: trace-cmd"])
