"""vtrace against 'trace-cmd record -A' in the KVM lab: the same guest, events and workloads, in turns."""
import re
from pathlib import Path

from support.commands import run
from support.lab import Lab
from support.traces import report

CALLS = 300_000
HOST_EVENTS = ("sched_switch sched_waking sched_wakeup sched_wakeup_new sched_migrate_task kvm_entry kvm_exit "
               "kvm_userspace_exit kvm_vcpu_wakeup").split()
SYSCALLS = f"guest-bench getppid {CALLS}"
COMPUTE = "guest-bench compute 400000000"
IDLE_SECONDS = 4
UNREAD = "/sys/kernel/tracing/instances/unread"

# Runs the recorder around a workload, and prints the lab's own clock at each step.
SCRIPT = """began=$(date +%s.%N)
{recorder} sh -c 'echo recording $(date +%s.%N); in-guest guest1 "{workload}" | sed "s/^/took /"
    echo done $(date +%s.%N)'
echo began $began; echo finished $(date +%s.%N)"""


def record(lab, recorder, workload):
    output = lab.sh(SCRIPT.format(recorder=recorder, workload=workload))
    times = {word: float(value) for word, value in re.findall(r"(began|recording|took|done|finished) ([\d.]+)", output)}
    return times, output


def with_vtrace(lab, events, workload):
    times, output = record(lab, f"vtracectl record -q guest1 -e {','.join(events)} --", workload)
    [directory] = re.findall(r"/var/lib/vtrace/sessions/\S+", output)
    session = lab.fetch(directory)
    lab.run("vtracectl", "remove", directory)
    return times, session.directory / session.guest["file"], session.guest["buffer_bytes"]


def with_peer(lab, events, workload, options=""):
    host, guest = (" ".join(f"-e {event}" for event in names) for names in (HOST_EVENTS, events))
    compression = "--compression none" if "none" in options else ""
    size = options if "-b" in options else ""
    # The sleep gives its agent time to listen, and is not counted.
    agent = lab.in_guest("guest1", "trace-cmd agent >/dev/null 2>&1 & echo $!; sleep 0.5")
    times, _ = record(lab, f"mkdir -p /var/tmp/peer; cd /var/tmp/peer; trace-cmd record {compression} {host} {size} "
                           f"-A guest1 {guest} {size}", workload)
    lab.in_guest("guest1", f"kill {agent}; cd /sys/kernel/tracing; echo >set_event; echo 1408 >buffer_size_kb")
    copy = lab.scratch()
    lab.sh(f"cp /var/tmp/peer/trace-guest1.dat {copy}; rm -r /var/tmp/peer")
    return times, copy / "trace-guest1.dat"


def unread(lab, events, workload):
    """The workload's time with ftrace writing to a ring that nobody reads, and the host not traced."""
    return float(lab.in_guest("guest1", f"""mkdir {UNREAD}; echo x86-tsc >{UNREAD}/trace_clock
        for event in {' '.join(events)}; do echo 1 >{UNREAD}/events/$event/enable; done; {workload}; rmdir {UNREAD}"""))


def kept_percent(file: Path):
    count = run("sh", "-c", 'trace-cmd report -R -i "$0" | grep -c "sys_e.*id=110 "', file, check=False).stdout
    return 100 * int(count) / (2 * CALLS)


def idle_events(file, tracer):
    """Of the scheduler's events while the guest sleeps: their rate, and the share in which the tracer takes part."""
    events = report(file)
    begin, end = (event.time for event in events if event.name == "sched_process_exec" and "/true" in event.text)
    idle = [event for event in events if begin + 5e8 < event.time < end - 5e8 and event.name.startswith("sched")]
    own = [event for event in idle if tracer in event.task or tracer in event.text]
    return len(idle) / ((end - begin) / 1e9 - 1), 100 * len(own) / max(len(idle), 1)


def measure(figures, repeats):
    lab = Lab.up("kvm", guests=1)
    try:
        rounds(lab, figures, repeats)
    finally:
        lab.down()

    peers = ["trace-cmd", "trace-cmd --compression none", "trace-cmd with our buffers"]
    figures.compare("Command to recording", "s", "start: vtrace", [f"start: {peer}" for peer in peers], at_most=0.25)
    figures.compare("The first, hot-plugging start", "s", "first start: vtrace")
    figures.compare("End of the workload to finished files", "s", "finish: vtrace",
                    [f"finish: {peer}" for peer in peers], at_most=0.25)
    figures.compare("Guest time for the system calls, over an unread ring", "s", "syscalls: vtrace",
                    ["syscalls: unread ring"], at_most=1.25)
    figures.compare("The same, over trace-cmd", "s", "syscalls: vtrace", [f"syscalls: {peer}" for peer in peers])
    figures.compare("Events kept", "%", "kept: vtrace", at_least=100)
    figures.compare("The same, over trace-cmd", "%", "kept: vtrace", [f"kept: {peer}" for peer in peers], best=max)
    figures.compare("A CPU-bound program, over an unread ring", "s", "compute: vtrace", ["compute: unread ring"],
                    at_most=1.01)
    figures.compare("The same, over trace-cmd", "s", "compute: vtrace", ["compute: trace-cmd"])
    figures.compare("The tracer's share of an idle guest's events", "%", "idle share: vtrace",
                    ["idle share: trace-cmd"], at_most=1)
    figures.compare("An idle guest's events", "/s", "idle rate: vtrace", ["idle rate: trace-cmd"])


def rounds(lab, figures, repeats):
    def add_run(tool, times, file):
        figures.add(f"start: {tool}", times["recording"] - times["began"])
        figures.add(f"finish: {tool}", times["finished"] - times["done"])
        figures.add(f"syscalls: {tool}", times["took"])
        figures.add(f"kept: {tool}", kept_percent(file))
        file.unlink()

    def add_quiet_run(tool, times, file, *_):
        figures.add(f"compute: {tool}", times["took"])
        rate, share = idle_events(file, tool)
        figures.add(f"idle rate: {tool}", rate)
        figures.add(f"idle share: {tool}", share)

    first, *_ = with_vtrace(lab, ["sched"], "true")
    figures.add("first start: vtrace", first["recording"] - first["began"])
    quiet = ["sched", "timer", "kmem"]
    idle_then_compute = f"/bin/true; sleep {IDLE_SECONDS}; /bin/true; {COMPUTE}"
    for _ in range(repeats):
        figures.add("syscalls: unread ring", unread(lab, ["raw_syscalls"], SYSCALLS))
        times, file, buffer_bytes = with_vtrace(lab, ["raw_syscalls"], SYSCALLS)
        add_run("vtrace", times, file)
        for tool, options in (("trace-cmd", ""), ("trace-cmd --compression none", "none"),
                              ("trace-cmd with our buffers", f"-b {buffer_bytes // 1024}")):
            add_run(tool, *with_peer(lab, ["raw_syscalls"], SYSCALLS, options))
        figures.add("compute: unread ring", unread(lab, quiet, COMPUTE))
        add_quiet_run("vtrace", *with_vtrace(lab, quiet, idle_then_compute))
        add_quiet_run("trace-cmd", *with_peer(lab, quiet, idle_then_compute))
