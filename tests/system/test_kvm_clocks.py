"""With KVM, guest time is exact: no guest event may fall outside its vCPU's entry and exit."""
import json

import pytest

from support.commands import BUILD, run, wait_for
from support.recorder import numbered, record_through, save_and_restore, write_markers
from support.traces import markers

pytestmark = pytest.mark.kvm


def assert_exact(session):
    for guest in session.guests:
        verdict = session.judge(guest)
        assert guest["clock"] == {"method": "tsc-offset", "error_ns": 0}, guest
        assert verdict.by == "kvm" and verdict.flawless, guest["file"]


def pause(lab, guest):
    lab.sh(f"virsh suspend {guest}; sleep 2; virsh resume {guest}")


def reboot(lab, guest):
    lab.run("labctl", "reboot", guest)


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

    assert markers(session.events()) == numbered(10000)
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

    assert markers(session.events()) == numbered(10000)
    assert_exact(session)


@pytest.mark.parametrize("disturbance", [pause, reboot, save_and_restore])
def test_every_event_is_in_place_after(lab, disturbance):
    assert_exact(record_through(lab, "guest1", disturbance))


@pytest.mark.slow
@pytest.mark.parametrize("disturbance", [pause, reboot, save_and_restore])
def test_every_event_is_in_place_over_fifos_after(lab, fifo_guest, disturbance):
    assert_exact(record_through(lab, fifo_guest, disturbance))


def test_every_event_of_a_hot_plugged_vcpu_is_in_place(lab):
    guest = lab.boot("growing")
    lab.start(guest, "--events", "sched")
    lab.run("virsh", "setvcpus", guest, "3", "--live")
    wait_for(lambda: lab.in_guest(guest, "nproc") == "3", "the new CPU to come online")
    write_markers(lab, guest, 300, "after")
    session = lab.stop(guest)

    assert markers(session.events(), "after") == numbered(300, cpus=3)
    assert_exact(session)


def test_a_vcpu_that_is_plugged_in_again_is_followed_on_both_its_threads(lab):
    def plug(count):
        lab.run("virsh", "setvcpus", guest, count, "--live", check=False)
        wait_for(lambda: lab.sh(f"virsh vcpucount {guest} --live --active") == lab.in_guest(guest, "nproc") == count,
                 f"the guest to have {count} CPUs")

    guest = lab.boot("fickle")
    plug("3")
    lab.start(guest, "--events", "sched")
    write_markers(lab, guest, 300, "before")
    plug("2")
    plug("3")
    write_markers(lab, guest, 300, "after")
    session = lab.stop(guest)

    for tag in ("before", "after"):
        assert markers(session.events(), tag) == numbered(300, cpus=3)
    [host] = [machine for machine in session.manifest["machines"] if machine["role"] == "host"]
    entries = [event.pid for event in session.events(host) if event.name == "kvm_entry" and event.task == "CPU 2/KVM"]
    assert entries[0] != entries[-1]
    assert (session.guest["former_vcpu_threads"], session.guest["vcpu_threads"][2]) == ([[2, entries[0]]], entries[-1])
    assert_exact(session)
    [ours] = json.loads(run(BUILD / "analyzer/vtrace", "check", "--json", session.directory).stdout)["guests"]
    assert (ours["placed"], ours["misplaced"], ours["unjudged"]) == (session.judge().placed, 0, 0)


def test_the_host_side_alone_maps_the_vcpu_threads(lab):
    lab.start("guest1", "--no-agent")
    lab.in_guest("guest1", "guest-load getppid 1000")
    session = lab.stop("guest1")

    [host] = [machine for machine in session.manifest["machines"] if machine["role"] == "host"]
    entered = {event.task: event.pid for event in session.events(host) if event.name == "kvm_entry"}
    assert session.guest["vcpu_threads"][:2] == [entered["CPU 0/KVM"], entered["CPU 1/KVM"]]
