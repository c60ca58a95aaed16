"""What recording costs the host: 'perf bench sched pipe', which does little but switch tasks, in the flat lab."""
import re
import sys
from contextlib import contextmanager
from statistics import median

from support.commands import wait_for
from support.lab import INSTANCES, Lab

GUESTS = ["one", "two", "three"]
# On one CPU, the time is that of the switches. On any, it is mostly that of waking an idle processor.
WORKLOADS = {"one CPU": "taskset -c 0 perf bench sched pipe --loop 200000",
             "any CPU": "perf bench sched pipe --loop 50000"}
BUDGET = 1.10
# In an instance that nobody reads.
FLOORS = {"sched_switch alone": 1, "the same, with tracing off": 0}

# Every task's wait for a CPU, as a histogram.
RUN_QUEUE_SCRIPT = """
tracepoint:sched:sched_wakeup { @since[args->pid] = nsecs; }
tracepoint:sched:sched_switch {
    if (args->prev_state == 0) { @since[args->prev_pid] = nsecs; }
    $since = @since[args->next_pid];
    if ($since) { @usecs = hist((nsecs - $since) / 1000); }
    delete(@since[args->next_pid]);
}
interval:ms:100 { printf("ready\\n"); }"""
# Each prints a line once it is tracing.
PEERS = {"perf sched record": ["perf", "sched", "record", "-o", "/var/cache/perf.data", "--", "sh", "-c",
                               "echo ready; exec sleep 1h"],
         "bpftrace": ["bpftrace", "-q", "-B", "none", "-e", RUN_QUEUE_SCRIPT]}


@contextmanager
def lab_with_guests():
    lab = Lab.up("flat", guests=0)
    try:
        # Paused, so that they take no time from the workload.
        lab.sh("; ".join(f"labctl define {guest}; virsh start --paused {guest}" for guest in GUESTS))
        yield lab
    finally:
        lab.down()


def run_workloads(lab, figures, name):
    for where, workload in WORKLOADS.items():
        figures.add(f"{where}: {name}", float(re.search(r"([\d.]+) usecs/op", lab.sh(workload))[1]))


def run_after(lab, figures, name, setting_up):
    lab.sh(setting_up)
    run_workloads(lab, figures, name)
    lab.sh("vtracectl unwatch --all")
    lab.tidy()
    wait_for(lambda: "/instances/" not in lab.sh("ls -l /proc/$(labctl pid vtraced)/fd"), "the tracing to end")


def run_beside(lab, figures, name):
    peer = lab.spawn(*PEERS[name])
    if peer.stdout.readline():
        run_workloads(lab, figures, name)
    else:
        print(f"  {name} cannot run here: {peer.stderr.read().strip()}", file=sys.stderr)
    peer.terminate()
    peer.communicate()


def add_floors(lab, figures):
    instance = f"{INSTANCES}/bench-floor"
    lab.sh(f"mkdir {instance}; cd {instance}; echo norecord-cmd >trace_options; echo sched_switch >set_event")
    try:
        for name, tracing_on in FLOORS.items():
            lab.sh(f"echo {tracing_on} >{instance}/tracing_on")
            run_workloads(lab, figures, name)
    finally:
        lab.run("rmdir", instance)


def sessions(count):
    return "; ".join(f"vtracectl start --no-agent {guest}" for guest in GUESTS[:count])


def measure(figures, repeats):
    with lab_with_guests() as lab:
        for _ in range(repeats):
            for name, setting_up in (("untraced", "true"), ("standing by", "vtracectl enable one --no-agent"),
                                     ("1 session", sessions(1)), ("3 sessions", sessions(3))):
                run_after(lab, figures, name, setting_up)
            add_floors(lab, figures)

    for name in FLOORS:
        figures.compare("The kernel's own share", "us", f"one CPU: {name}", ["one CPU: untraced"])
    figures.compare("The host, standing by for a boot", "us", "one CPU: standing by", ["one CPU: untraced"])
    for where in WORKLOADS:
        figures.compare("The host, recorded", "us", f"{where}: 1 session", [f"{where}: untraced"], at_most=BUDGET)
    figures.compare("Three sessions, over one", "us", "one CPU: 3 sessions", ["one CPU: 1 session"], at_most=1,
                    or_noise=True)


def measure_watch(figures, repeats):
    with lab_with_guests() as lab:
        for _ in range(repeats):
            run_after(lab, figures, "unwatched", "true")
            run_after(lab, figures, "watch --all", "vtracectl watch --all")
            for name in PEERS:
                run_beside(lab, figures, name)

    for where in WORKLOADS:
        figures.compare("The host, watched", "us", f"{where}: watch --all", [f"{where}: unwatched"], at_most=BUDGET)
        bare = median(figures.samples[f"{where}: unwatched"])
        added = {name: f"{where}: added by {name}" for name in ("watch --all", *PEERS)}
        for name, key in added.items():
            figures.samples[key] = [value - bare for value in figures.samples[f"{where}: {name}"]]
        if peers := [added[name] for name in PEERS if figures.samples[added[name]]]:
            figures.compare("What a watch adds, over the best peer", "us", added["watch --all"], peers, at_most=0.5)
