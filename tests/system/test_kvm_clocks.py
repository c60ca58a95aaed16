"""With KVM, guest time is exact: no guest event may fall outside its vCPU's entry and exit."""
import json

import pytest

from support.commands import BUILD, run, wait_for
from support.lab import SESSIONS
from support.traces import markers

pytestmark = pytest.mark.kvm


def write_markers(lab, guest, tag, cpus=2):
    lab.in_guest(guest, f"guest-load markers {100 * cpus} {tag}")


def every_marker(cpus=2):
    return {cpu: list(range(100)) for cpu in range(cpus)}


def assert_exact(session):
    for guest in session.guests:
        verdict = session.judge(guest)
        assert guest["clock"] == {"method": "tsc-offset", "error_ns": 0}, guest
        assert verdict.by == "kvm" and verdict.flawless, guest["file"]


def has_reached_host(lab, session, *texts):
    return all(lab.run("grep", "-rqa", text, f"{SESSIONS}/{session}", check=False).returncode == 0 for text in texts)


def pause(lab, guest):
    lab.sh(f"virsh suspend {guest}; sleep 2; virsh resume {guest}")


def reboot(lab, guest):
    lab.run("labctl", "reboot", guest)


def save_and_restore(lab, guest):
    lab.sh(f"virsh managedsave {guest}; virsh start {guest}")


def record_through(lab, guest, disturbance):
    def is_recording_again():
        lab.in_guest(guest, "guest-load markers 2 probe; sleep 1", check=False)
        return has_reached_host(lab, session_id, "probe cpu=")

    session_id = lab.start(guest, "--events", "sched")
    write_markers(lab, guest, "before")
    # A guest that is reset or saved takes its unsent events with it.
    wait_for(lambda: has_reached_host(lab, session_id, "before cpu=0 seq=99", "before cpu=1 seq=99"), "the markers")
    disturbance(lab, guest)
    wait_for(is_recording_again, "the guest to record again")
    write_markers(lab, guest, "after")
    session = lab.stop(session_id)

    assert markers(session.events(session.guests[0]), "before") == every_marker()
    assert markers(session.events(session.guests[-1]), "after") == every_marker()
    assert_exact(session)


@pytest.fixture
def fifo_guest(lab):
    lab.define("piped")
    lab.sh("vtracectl setup piped --fifo; virsh start piped; in-guest piped true")
    assert lab.ctl("status", "piped")["channel"] == "fifo"
    return "piped"


def test_every_event_is_in_place_over_sockets_under_apparmor(lab):
    assert lab.sh("cat /proc/$(cat /run/libvirt/qemu/guest1.pid)/attr/current").endswith("(enforce)")
    lab.start("guest1", "--events", "sched")
    lab.in_guest("guest1", "guest-load markers 10000")
    session = lab.stop("guest1")

    assert markers(session.events()) == {0: list(range(5000)), 1: list(range(5000))}
    assert_exact(session)
    for shift_ns in (-500_000, 500_000):
        assert session.judge(shift_ns=shift_ns).misplaced > 0, "the judge would not notice a wrong clock"
    [ours] = json.loads(run(BUILD / "analyzer/vtrace", "check", "--json", session.directory).stdout)["guests"]
    assert (ours["placed"], ours["misplaced"]) == (session.judge().placed, 0)
    assert "<taint" not in lab.sh("cat /run/libvirt/qemu/guest1.xml")


def test_every_event_is_in_place_over_fifos_under_apparmor(lab, fifo_guest):
    lab.start(fifo_guest, "--events", "sched")
    lab.in_guest(fifo_guest, "guest-load markers 10000")
    session = lab.stop(fifo_guest)

    assert markers(session.events()) == {0: list(range(5000)), 1: list(range(5000))}
    assert_exact(session)


@pytest.mark.parametrize("disturbance", [pause, reboot, save_and_restore])
def test_every_event_is_in_place_after(lab, disturbance):
    record_through(lab, "guest1", disturbance)


@pytest.mark.slow
@pytest.mark.parametrize("disturbance", [pause, reboot, save_and_restore])
def test_every_event_is_in_place_over_fifos_after(lab, fifo_guest, disturbance):
    record_through(lab, fifo_guest, disturbance)


def test_every_event_of_a_hot_plugged_vcpu_is_in_place(lab):
    guest = lab.boot("growing")
    lab.start(guest, "--events", "sched")
    lab.run("virsh", "setvcpus", guest, "3", "--live")
    wait_for(lambda: lab.in_guest(guest, "nproc") == "3", "the new CPU to come online")
    write_markers(lab, guest, "after", cpus=3)
    session = lab.stop(guest)

    assert markers(session.events(), "after") == every_marker(cpus=3)
    assert_exact(session)


def test_the_host_side_alone_maps_the_vcpu_threads(lab):
    lab.start("guest1", "--no-agent")
    lab.in_guest("guest1", "guest-load getppid 1000")
    session = lab.stop("guest1")

    [host] = [machine for machine in session.manifest["machines"] if machine["role"] == "host"]
    entered = {event.task: event.pid for event in session.events(host) if event.name == "kvm_entry"}
    assert session.guest["vcpu_threads"][:2] == [entered["CPU 0/KVM"], entered["CPU 1/KVM"]]
