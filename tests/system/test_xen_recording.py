"""vtraced in dom0 of a real, emulated Xen."""
import pytest

from support import xen
from support.analyzer import printed, results
from support.commands import wait_for
from support.recorder import await_tracing, numbered, record_through, save_and_restore, write_markers
from support.traces import markers

pytestmark = [pytest.mark.xen, pytest.mark.slow]

LOAD = "for round in 1 2 3 4 5; do guest-load markers 200 round$round; sleep 2; done"


def boot_with_channels(lab, name):
    """Booting takes long here, so a guest stays as it is for later tests."""
    [guest] = [guest for guest in lab.ctl("list")["guests"] if guest["name"] == name]
    if (guest["state"], guest["channel"]) != ("running", "socket"):
        lab.run("vtracectl", "setup", name)
        lab.sh(f"virsh destroy {name} || true; virsh start {name}")
    lab.in_guest(name, "true")
    return name


@pytest.fixture
def native(xen_lab):
    return boot_with_channels(xen_lab, "guest1")


@pytest.fixture
def emulated(xen_lab):
    name = "the-longest-name-that-setup-accepts".ljust(50, "x")
    xen_lab.sh(f"virsh domuuid {name} || labctl define {name} --tsc emulate")
    return boot_with_channels(xen_lab, name)


@pytest.fixture(autouse=True)
def no_xentrace_is_left(lab):
    yield
    assert xentraces(lab) == []


def xentraces(lab):
    return lab.sh("pgrep -x xentrace", check=False).split()


def fetch_records(lab, path):
    """xentrace cannot write Xen's pages to the lab's shared directory itself."""
    copy = lab.scratch() / "xentrace.bin"
    lab.run("mv", path, copy)
    return xen.records(copy)


def record_load(lab, name):
    lab.start(name, "--events", "sched")
    lab.in_guest(name, LOAD)
    session = lab.stop(name)

    events = session.events()
    for number in range(1, 6):
        assert markers(events, f"round{number}") == numbered(200)
    assert [entry.get("notes", []) for entry in session.manifest["machines"]] == [[], [], []]
    return session


def test_with_a_native_tsc_every_event_falls_while_its_vcpu_runs(lab, native):
    session = record_load(lab, native)

    domain = int(lab.sh(f"virsh domid {native}"))
    facts = xen.machine(session, "hypervisor")["facts"]
    assert (facts[f"domain:{native}"], session.guest["facts"]["xen_domain"]) == (domain, domain)
    assert facts["tsc_khz"] == pytest.approx(1000 * float(lab.sh("xl info cpu_mhz")), rel=1e-4)
    assert session.guest["clock"] == {"method": "tsc-offset", "error_ns": 0}

    guest, dom0 = xen.judge(session, "guest"), xen.judge(session, "host")
    assert guest.flawless and guest.cpus == {0, 1}
    assert dom0.placed > 0 and dom0.misplaced == 0
    assert xen.judge(session, "guest", shift_ns=5_000_000).misplaced > 0

    assert {event["machine"] for event in printed(session.directory)} == {"xen", "dom0", native}
    [checked] = [entry for entry in results("check", session.directory)["guests"] if entry["name"] == native]
    assert checked["placed"] > 1000 and checked["misplaced"] == 0


def test_with_an_emulated_tsc_the_stated_error_covers_the_real_one(lab, emulated):
    session = record_load(lab, emulated)

    clock, verdict = session.guest["clock"], xen.judge(session, "guest")
    assert clock["method"] == "round-trip"
    assert verdict.placed > 0 and verdict.beyond_host == 0
    assert verdict.worst_ns <= clock["error_ns"]


def test_that_holds_under_load_but_where_the_session_says_otherwise(lab, native, emulated):
    for name in (native, emulated):
        lab.afterwards(lambda name=name: lab.in_guest(name, "killall yes"))
        lab.in_guest(name, "for cpu in 0 1; do yes >/dev/null 2>&1 & done")
    lab.start(emulated, "--events", "sched")
    lab.in_guest(emulated, LOAD)
    session = lab.stop(emulated)

    clock, verdict = session.guest["clock"], xen.judge(session, "guest")
    assert clock["method"] == "round-trip" and verdict.placed > 1000
    beyond = [time for time, distance in verdict.misses if distance > clock["error_ns"]]
    assert all(any(began <= time <= ended for began, ended in clock.get("unbounded_ns", [])) for time in beyond)


def assert_in_place(session, name):
    checked = [entry for entry in results("check", session.directory)["guests"] if entry["name"] == name]
    assert sum(entry["placed"] for entry in checked) > 200 and not any(entry["misplaced"] for entry in checked)


def test_a_forced_reboot_of_a_streaming_guest_completes_and_is_recorded_on(lab, native):
    def reboot_while_busy(lab, name):
        lab.in_guest(name, "(while :; do usleep 1000; done) >/dev/null 2>&1 &")
        lab.run("labctl", "reboot", name)
    assert_in_place(record_through(lab, native, reboot_while_busy), native)


def test_a_session_goes_on_through_save_and_restore(lab, native):
    assert_in_place(record_through(lab, native, save_and_restore), native)


def test_an_enabled_guest_is_captured_at_each_boot(lab, native):
    lab.run("vtracectl", "enable", native, "--events", "sched", "--duration", "10min")
    lab.afterwards(lambda: lab.run("vtracectl", "disable", native))
    for boot in (f"virsh destroy {native}; virsh start {native}", f"labctl reboot {native}"):
        lab.sh(boot)
        await_tracing(lab, native)
        write_markers(lab, native, 200)
        session = lab.stop(native)
        assert (session.manifest["origin"], markers(session.events())) == ("boot", numbered(200))
        assert_in_place(session, native)


def test_someone_elses_xentrace_is_left_alone(lab):
    theirs = "/tmp/theirs.bin"
    pid = lab.sh(f"xentrace -D -S 256 -e 0x28000 {theirs} </dev/null >/dev/null 2>&1 & echo $!")
    try:
        wait_for(lambda: lab.run("test", "-s", theirs, check=False).returncode == 0, "their xentrace to record")
        started = lab.run("vtracectl", "start", "guest1", "--no-agent")
        assert xentraces(lab) == [pid]
        session = lab.stop("guest1")
    finally:
        lab.run("kill", pid)
        wait_for(lambda: pid not in xentraces(lab), "their xentrace to end")

    hypervisor = xen.machine(session, "hypervisor")
    assert "Another xentrace" in started.stderr and "Another xentrace" in hypervisor["notes"][0]
    assert hypervisor["file"] is None
    assert {event["machine"] for event in printed(session.directory)} == {"dom0"}
    # Their mask lets in the scheduler's subclass 8 alone.
    assert {event >> 12 for event, _, _ in fetch_records(lab, theirs)} - {0x1f} == {0x28}


def test_killing_vtraced_ends_xentrace_and_keeps_its_records(lab):
    identifier = lab.start("guest1", "--no-agent")
    assert len(xentraces(lab)) == 1
    lab.run("labctl", "kill", "vtraced")
    assert xentraces(lab) == []

    lab.run("labctl", "start", "vtraced")
    wait_for(lambda: lab.ctl("status", identifier)["state"] == "complete", "the session to be sealed")
    assert xen.state_changes(lab.fetch(identifier))


def test_without_systemd_a_killed_vtraced_still_leaves_xen_not_tracing(lab):
    lab.run("labctl", "stop", "vtraced")
    pid = lab.sh("vtraced </dev/null >/dev/null 2>&1 & echo $!")
    try:
        wait_for(lambda: lab.sh("busctl status org.vtrace1", check=False), "vtraced to start")
        lab.start("guest1", "--no-agent")
        assert len(xentraces(lab)) == 1
    finally:
        lab.run("kill", "-KILL", pid)
    wait_for(lambda: not xentraces(lab), "xentrace to end")

    # Had Xen gone on tracing, its buffers would hold records from before this reading of the TSC.
    leftovers = "/tmp/leftovers.bin"
    now = int(lab.sh(f"""cd /sys/kernel/tracing/instances; mkdir tsc; echo x86-tsc >tsc/trace_clock
        sed -n 's/^now ts: *//p' tsc/per_cpu/cpu0/stats; rmdir tsc; xentrace -T 1 {leftovers} 2>/dev/null"""))
    assert fetch_records(lab, leftovers)[0][1] > now


def test_sessions_share_one_xentrace_and_a_flight_recorder_keeps_its_end(lab, emulated):
    whole = lab.start(emulated, "--no-agent")
    window = lab.start("guest1", "--no-agent", "--keep-last", "1s")
    assert len(xentraces(lab)) == 1
    spool = f"/var/lib/vtrace/sessions/{window}/spool"
    horizons = f"ls $(grep -L inventory.jsonl {spool}/*/notes | sed s/notes$/horizon/)"
    wait_for(lambda: len(lab.sh(horizons, check=False).split()) == 2, "old records to be dropped")

    snapshot = xen.state_changes(lab.fetch(lab.ctl("snapshot", window)["directory"]))
    kept = xen.state_changes(lab.stop(window))
    everything = xen.state_changes(lab.stop(whole))

    assert everything[0][0] < snapshot[0][0] <= kept[0][0] and snapshot[-1][0] < kept[-1][0] < everything[-1][0]
    assert set(snapshot) | set(kept) < set(everything)


def test_setup_is_undone_and_never_keeps_a_domain_from_starting(lab):
    name, too_long = lab.define("n" * 50), lab.define("n" * 51)
    before = lab.sh(f"virsh dumpxml {name}")

    assert "at most 50 bytes" in lab.run("vtracectl", "setup", too_long, check=False).stderr
    assert "--fifo" in lab.run("vtracectl", "setup", name, "--fifo", check=False).stderr
    lab.run("vtracectl", "setup", name)
    assert lab.sh(f"virsh dumpxml {name}").count("<target type='xen' name='org.vtrace.") == 2
    lab.run("vtracectl", "setup", name, "--undo")
    assert lab.sh(f"virsh dumpxml {name}") == before
