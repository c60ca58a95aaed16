"""vtrace against what this kernel can do at all, in the flat lab, and how its costs grow."""
import mmap
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

from support.commands import BUILD, ROOT, run, wait_for
from support.lab import Lab
from support.recorder import MIB, daemon_directory, daemon_with_domains, memory_bytes

SENDER = BUILD / "tests/bench/bench-sender"
INGEST_MIB = 2048


def timed(lab, script):
    """Seconds by the lab's own clock, so that entering the lab does not count."""
    output = lab.sh(f"began=$(date +%s%N); {script} >/dev/null; echo $(($(date +%s%N) - began))")
    return int(output) / 1e9


def settle():
    """In a VM, memory that has lain unused can cost more than the write that needs it. So it is used just before."""
    os.sync()
    with mmap.mmap(-1, 3 * INGEST_MIB * MIB // 2, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[::4096] = bytes(len(memory) // 4096)


@contextmanager
def native_session(lab, figures, label, guests, cpus, mebibytes):
    """Starts a session of native senders, yields a function that makes them send, and seals and removes the session."""
    lab.sh("labctl restart vtraced; sync")
    sockets = lab.scratch()
    # The kernel shares the processors among sessions, as it does between machine.slice and an operator's shell.
    with subprocess.Popen([SENDER, "guests", sockets, *map(str, (guests, cpus, mebibytes))], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as sender:
        for _ in range(guests):
            sender.stdout.readline()
        lab.sh(f"for n in $(seq 0 {guests - 1}); do "
               f"vtracectl attach n$n --control {sockets}/$n.control --data {sockets}/$n.data; done")
        names = " ".join(f"n{number}" for number in range(guests))
        figures.add(f"start: {label}", 1000 * timed(lab, f"vtracectl start --no-host --max-size 8G {names}"))

        def send():
            print(file=sender.stdin, flush=True)
            seconds, *sizes = map(float, sender.stdout.readline().split())
            return seconds, sizes
        yield send

        daemon = daemon_directory(lab)
        figures.add(f"threads: {label}", len(os.listdir(daemon / "task")))
        figures.add(f"descriptors: {label}", len(os.listdir(daemon / "fd")))
        figures.add(f"seal: {label}", timed(lab, "vtracectl stop n0"))
        figures.add(f"memory: {label}", memory_bytes((daemon / "status").read_text(), "VmHWM") / 1e6)
    lab.tidy()


def ingest(lab, figures):
    bare = lab.directory / "store/bare"
    settle()
    figures.add("ingest: bare splice loop",
                INGEST_MIB * MIB / 1e6 / float(run(SENDER, "bare", bare, INGEST_MIB).stdout))
    # Like the segments that are sealed, the source has just been written.
    figures.add("seal: cp and sync", timed(lab, f"cp {bare} {bare}-copy; sync {bare}-copy"))
    run("rm", bare, f"{bare}-copy")

    with native_session(lab, figures, "1 guest, 8 CPUs, 2 GiB", 1, 8, INGEST_MIB) as send:
        settle()
        seconds, sizes = send()
        figures.add("ingest: 1 guest", sum(sizes) / 1e6 / seconds)
    with native_session(lab, figures, "64 guests, 8 CPUs, 2 GiB", 64, 8, INGEST_MIB) as send:
        settle()
        stop = lab.scratch() / "stop"
        watcher = lab.spawn("bash", "-c", f"""echo; until [[ -e {stop} ]]; do began=$EPOCHREALTIME
            vtracectl status >/dev/null; echo $began $EPOCHREALTIME; sleep 0.1; done""")
        watcher.stdout.readline()
        seconds, sizes = send()
        stop.touch()
        figures.add("ingest: 64 guests", sum(sizes) / 1e6 / seconds)
        figures.add("fairness (Jain's index)", sum(sizes) ** 2 / len(sizes) / sum(size ** 2 for size in sizes))
        figures.add("slowest status",
                    1000 * max(float(end) - float(began) for began, end in map(str.split, watcher.stdout)))


def growth(lab, figures):
    for label, shape in (("base: 6 guests, 8 CPUs, 120 MiB", (6, 8, 120)), ("80 CPUs", (6, 80, 120)),
                         ("60 guests", (60, 8, 120)), ("1200 MiB", (6, 8, 1200))):
        with native_session(lab, figures, label, *shape) as send:
            send()


def real_stream(lab, figures, guest):
    lab.start(guest, "--no-host", "-e", "ftrace:print", "--buffer-size", "96M")
    lab.in_guest(guest, f"kill -STOP $(agentctl pid); guest-load markers 800000 {'x' * 200}")
    [spool] = (lab.directory / "store/sessions").glob("*/spool/0")
    lab.spawn("in-guest", guest, "kill -CONT $(agentctl pid)")
    marks = []
    for threshold in (16 * MIB, 160 * MIB):
        while (size := sum(path.stat().st_size for path in spool.glob("[0-9]*"))) < threshold:
            time.sleep(0.01)
        marks.append((time.monotonic(), size))
    figures.add("stream: vtrace", (marks[1][1] - marks[0][1]) / (marks[1][0] - marks[0][0]) / 1e6)
    lab.run("vtracectl", "remove", lab.ctl("stop", guest)["id"])

    path = re.search(r"path='([^']*org.vtrace.data)'", lab.sh(f"virsh dumpxml {guest}"))[1]
    lab.in_guest(guest, "agentctl stop")
    with socket.socket(socket.AF_UNIX) as port:
        directory = os.open(f"{daemon_directory(lab)}/root{os.path.dirname(path)}", os.O_PATH)
        port.connect(f"/proc/self/fd/{directory}/org.vtrace.data")
        os.close(directory)

        def discard(buffer=bytearray(256 * 1024)):
            while port.recv_into(buffer):
                pass
        threading.Thread(target=discard, daemon=True).start()
        device = "/dev/$(basename $(dirname $(grep -l org.vtrace.data /sys/class/virtio-ports/*/name)))"
        figures.add("stream: bare port",
                    6000 * 32768 / 1e6 / float(lab.in_guest(guest, f"guest-bench write 6000 3>{device}")))
        port.shutdown(socket.SHUT_RDWR)
    lab.in_guest(guest, "agentctl start")
    wait_for(lambda: lab.run("vtracectl", "events", guest, check=False).returncode == 0, "the agent")


def start_and_stop(lab, figures, guest):
    figures.add("start: real guest", timed(lab, f"vtracectl start {guest} -e sched"))
    figures.add("stop: real guest", timed(lab, f"vtracectl stop {guest}"))
    session = lab.ctl("stop", guest)
    figures.add("round-trip error", session["machines"][1]["clock"]["error_ns"] / 1000)
    lab.run("vtracectl", "remove", session["id"])


def analysis(figures, repeats):
    session = BUILD / "bench-session"
    run(BUILD / "tests/synthetic/make-session", session, 10_000_000)
    stock = ["trace-cmd", "report", *(word for file in sorted(session.glob("*.dat")) for word in ("-i", file))]
    for _ in range(repeats):
        for name, command in (("trace-cmd report", stock),
                              ("vtrace report", [BUILD / "analyzer/vtrace", "report", session]),
                              ("vtrace print", [BUILD / "analyzer/vtrace", "print", session])):
            began = time.monotonic()
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True, cwd=ROOT)
            figures.add(name, time.monotonic() - began)
    shutil.rmtree(session)
    figures.compare("Report on 10 million events", "s", "vtrace report", ["trace-cmd report"], at_most=0.2)
    figures.compare("Printing them", "s", "vtrace print", ["trace-cmd report"], at_most=0.5)


def measure(figures, repeats):
    lab = Lab.up("flat", guests=0)
    try:
        lab.sh("labctl define real --memory 1024; virsh start real; in-guest real true; vtracectl events real")
        for _ in range(repeats):
            for _ in range(5):
                start_and_stop(lab, figures, "real")
            real_stream(lab, figures, "real")
        lab.run("labctl", "remove", "real")
        for _ in range(repeats):
            ingest(lab, figures)
            growth(lab, figures)
        daemon_with_domains(lab, 500)
        for _ in range(repeats):
            figures.add("list", 1000 * timed(lab, "vtracectl list"))
    finally:
        lab.down()

    figures.compare("Listing 500 domains", "ms", "list", at_most=200)
    figures.compare("Start of an emulated guest", "s", "start: real guest", at_most=1)
    figures.compare("Its stop", "s", "stop: real guest", at_most=1)
    figures.compare("Its clock's stated error", "us", "round-trip error", at_most=20)
    figures.add("round-trip error at worst", max(figures.samples["round-trip error"]))
    figures.compare("The same, at worst", "us", "round-trip error at worst", at_most=20)
    figures.compare("Its stream, draining a full ring", "MB/s", "stream: vtrace", ["stream: bare port"], at_least=0.9)
    figures.compare("Ingest from a native sender", "MB/s", "ingest: 1 guest", ["ingest: bare splice loop"],
                    at_least=0.95)
    figures.compare("Ingest from 64", "MB/s", "ingest: 64 guests", ["ingest: 1 guest"], at_least=0.8)
    figures.compare("Their shares", "", "fairness (Jain's index)", at_least=0.95)
    figures.compare("'vtracectl status' meanwhile", "ms", "slowest status", at_most=50)
    figures.compare("Sealing 2 GiB", "s", "seal: 1 guest, 8 CPUs, 2 GiB", ["seal: cp and sync"], at_most=1.2)
    for cost, unit in (("start", "ms"), ("memory", "MB"), ("threads", ""), ("descriptors", "")):
        for larger in ("80 CPUs", "60 guests", "1200 MiB"):
            figures.compare(f"Growth of {cost} at {larger}", unit, f"{cost}: {larger}",
                            [f"{cost}: base: 6 guests, 8 CPUs, 120 MiB"], at_most=10)
