"""Every verb, on a small input and on one ten times as large. None may grow faster than its job."""
import shutil
import tempfile
from pathlib import Path

from against_limit import timed
from against_perf import seconds
from support.commands import BUILD, run, wait_for
from support.guest_agent import start_guest_agent
from support.lab import SESSIONS, Lab

EVENTS = [30_000, 1_000_000, 10_000_000]
STORES = [300, 3000]
MERGE = "merge --host {session}/trace.dat --guest {session}/trace-guest1.dat -o {out}"
ANALYSES = ["report", "report --json", "vcpus", "exits", "disks", "why --task postgres", "host", "check",
            "print", "print --json", "diff {session}", "export -o {out}.html", "export -o {out}.pftrace",
            "export -o {out}.ctf", "export --only guest1 -o {out}.html", MERGE]
# Synthetic guests never halt, so that in a longer recording too many shifts almost fit.
INFERRED = [300_000, 3_000_000]
PINGS = [500, 5000, 50_000]
QUERIES = ["vtracectl list", "vtracectl status", "vtracectl status guest1", "vtracectl sessions",
           "vtracectl sessions --json", "vtracectl metrics", "vtracectl events guest1", "vtrace report guest1",
           "busctl call org.vtrace1 /org/vtrace1 org.freedesktop.DBus.ObjectManager GetManagedObjects"]
# In this order, they leave all as it was.
CHANGES = ["vtracectl start guest1 --keep-last 10s", "vtracectl snapshot guest1", "vtracectl stop guest1",
           "vtracectl remove $(ls {sessions} | tail -n 2)", "vtracectl watch guest1", "vtracectl unwatch guest1",
           "vtracectl enable guest1", "vtracectl disable guest1", "vtracectl setup --undo guest1",
           "vtracectl setup guest1", "vtracectl attach twin --pid $(cat /run/libvirt/qemu/guest1.pid)",
           "vtracectl detach twin", "labctl restart vtraced; vtracectl list"]


def synthetic(directory, events, *options):
    """Compressed, as vtraced's sessions are."""
    run(BUILD / "tests/synthetic/make-session", directory, events, "--inventory", "--compress", *options)
    return directory


def add_analysis(figures, name, session, words):
    with tempfile.TemporaryDirectory() as out:
        verb, *options = words.format(session=session, out=f"{out}/out").split()
        given = [] if verb == "merge" else [session]
        figures.add(name, 1000 * seconds(BUILD / "analyzer/vtrace", verb, *given, *options))


def analyzer(figures, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        sessions = {events: synthetic(Path(scratch, str(events)), events) for events in EVENTS}
        crowds = {factor: synthetic(Path(scratch, f"x{factor}"), 1_000_000, "--overcommit", factor)
                  for factor in (4, 32)}
        unaligned = {events: synthetic(Path(scratch, f"u{events}"), events) for events in INFERRED}
        for _ in range(repeats):
            for events, session in unaligned.items():
                add_analysis(figures, f"merge --clock infer: {events} events", session, MERGE + " --clock infer")
            for words in ANALYSES:
                for events, session in sessions.items():
                    add_analysis(figures, f"{words}: {events} events", session, words)
            for factor, session in crowds.items():
                add_analysis(figures, f"report: {factor} vCPUs on each CPU", session, "report")
    for words in ANALYSES:
        small, medium, large = (f"{words}: {events} events" for events in EVENTS)
        figures.compare(f"vtrace {words}", "ms", small)
        figures.compare("Ten times the events", "ms", large, [medium], at_most=10)
    few, many = (f"merge --clock infer: {events} events" for events in INFERRED)
    figures.compare("Ten times the events", "ms", many, [few], at_most=10)
    figures.compare("Eight times the overcommit", "ms", "report: 32 vCPUs on each CPU",
                    ["report: 4 vCPUs on each CPU"], at_most=8)


def packets(figures, repeats):
    lab = Lab.up("flat", guests=1)
    try:
        sessions = {}
        for count in PINGS:
            lab.start("guest1", "--packets")
            lab.sh(f"ping -q -f -c {count} $(labctl address guest1)", timeout=600)
            sessions[count] = lab.stop("guest1").directory
        lab.run("virsh", "destroy", "guest1")
        for _ in range(repeats):
            for count, session in sessions.items():
                add_analysis(figures, f"packets: {count} pings", session, "packets")
    finally:
        lab.down()
    small, medium, large = (f"packets: {count} pings" for count in PINGS)
    figures.compare("vtrace packets", "ms", small)
    figures.compare("Ten times the packets", "ms", large, [medium], at_most=10)


def fill_store(lab, model, count):
    lab.sh("labctl stop vtraced")
    for number in range(count):
        copy = lab.directory / "store/sessions" / f"20200101-000000-{number:04x}"
        if not copy.exists():
            shutil.copytree(model.directory, copy)
            manifest = copy / "session.json"
            manifest.write_text(manifest.read_text().replace(model.manifest["id"], copy.name))
    lab.sh("labctl start vtraced")
    wait_for(lambda: lab.sh("vtracectl list | grep guest1; vtracectl metrics", check=False), "the daemon")


def install_agent(lab, figures):
    guest = lab.boot("fresh", "--no-agent")
    start_guest_agent(lab, guest)
    figures.add("vtracectl install-agent", 1000 * timed(lab, f"vtracectl install-agent {guest}"))
    lab.run("labctl", "remove", guest)


def store(figures, repeats):
    lab = Lab.up("flat", guests=1)
    try:
        lab.in_guest("guest1", "true")
        model = lab.stop(lab.start("guest1"))
        for count in STORES:
            fill_store(lab, model, count)
            for _ in range(repeats):
                lab.sh("vtracectl metrics; vtracectl events guest1")
                for command in QUERIES + CHANGES:
                    figures.add(f"{command}: {count}", 1000 * timed(lab, command.format(sessions=SESSIONS)))
        for _ in range(repeats):
            install_agent(lab, figures)
    finally:
        lab.down()
    for command in QUERIES + CHANGES:
        few, many = (f"{command}: {count}" for count in STORES)
        figures.compare(f"With {STORES[1]} sessions, over {STORES[0]}", "ms", many, [few], at_most=10)
    figures.compare("Installing the agent in an emulated guest", "ms", "vtracectl install-agent")
