"""Sessions as operators use them: many guests, and guests that pause, reboot, move and end."""
import os
import re

import pytest

from support.commands import wait_for
from support.recorder import (assert_records, await_files, await_on_disk, await_tracing, channel_names, numbered,
                              sealed, second_libvirtd, session_facts, write_markers)
from support.traces import markers, options, report


def assert_in_place(session, guest):
    verdict = session.judge(guest)
    assert verdict.placed > verdict.misplaced and verdict.beyond_host == 0
    assert verdict.worst_ns <= guest["clock"]["error_ns"], guest["notes"]


def test_several_guests_share_one_host_file(lab):
    lab.start("guest1", "guest2", "guest1")
    for guest in ("guest1", "guest2"):
        write_markers(lab, guest, 1000, guest)
    session = lab.stop("guest2")
    assert [machine["file"] for machine in session.manifest["machines"]].count("trace.dat") == 1
    assert sorted(guest["name"] for guest in session.guests) == ["guest1", "guest2"]
    for guest in session.guests:
        assert markers(session.events(guest), guest["name"]) == numbered(1000)
        assert_in_place(session, guest)


def test_two_sessions_at_once_are_both_whole(lab):
    lab.start("guest1")
    lab.start("guest2")
    write_markers(lab, "guest2", 1000)
    second = lab.stop("guest2")
    write_markers(lab, "guest1", 1000)
    for session in (second, lab.stop("guest1")):
        assert markers(session.events()) == numbered(1000)
        assert_in_place(session, session.guest)


def test_a_session_follows_its_guest_through_a_whole_life(lab):
    guest = lab.boot("mortal")
    session = lab.start(guest)
    write_markers(lab, guest, 2000, "first")
    lab.sh(f"virsh suspend {guest}; sleep 1; virsh resume {guest}")
    write_markers(lab, guest, 2000, "resumed")
    await_on_disk(lab, session, "resumed cpu=0 seq=999")
    await_on_disk(lab, session, "resumed cpu=1 seq=999")

    lab.run("labctl", "reboot", guest)
    await_tracing(lab, guest)
    write_markers(lab, guest, 2000, "rebooted")
    await_on_disk(lab, session, "rebooted cpu=0 seq=999")
    await_on_disk(lab, session, "rebooted cpu=1 seq=999")

    before = session_facts(lab, session)
    lab.sh(f"virsh managedsave {guest}; virsh start {guest}")
    assert before["state"] == session_facts(lab, session)["state"] == "recording"
    await_files(lab, session, 4)
    # As an init system would, this ends the agent first. Its last events come with its farewell.
    lab.in_guest(guest, "guest-load markers 2000 restored; agentctl stop")
    lab.run("virsh", "shutdown", guest)

    session = sealed(lab, session)
    assert session.manifest["ended_by"] == "shutdown"
    assert [(entry["file"], entry["ended_by"]) for entry in session.guests] == [
        ("trace-mortal.dat", "reboot"), ("trace-mortal@2.dat", "saved"), ("trace-mortal@3.dat", "shutdown")]
    for entry, tags in zip(session.guests, (["first", "resumed"], ["rebooted"], ["restored"])):
        for tag in tags:
            assert markers(session.events(entry), tag) == numbered(2000)
    assert session.guests[2]["notes"] == []
    for entry in session.guests:
        assert_in_place(session, entry)

    # The guest's clock stood still during the pause, and the map does not smear that over the events around it.
    times = [[event.time for event in session.events(session.guests[0]) if f"{tag} cpu=" in event.text]
             for tag in ("first", "resumed")]
    assert min(times[1]) - max(times[0]) > 1e9
    [(began, ended)] = [(began, ended) for began, ended in session.guests[0]["clock"]["unbounded_ns"]
                        if ended - began > 1e9 and began < min(times[1]) and ended > max(times[0])]
    assert f"cannot be bounded from {began / 1e9:.6f} to {ended / 1e9:.6f}" in " ".join(session.guests[0]["notes"])


def test_a_hot_plugged_vcpu_is_recorded_and_mapped(lab):
    guest = lab.boot("growing")
    lab.start(guest)
    lab.run("virsh", "setvcpus", guest, "3", "--live")
    wait_for(lambda: lab.in_guest(guest, "nproc") == "3", "the third CPU")
    write_markers(lab, guest, 3000)
    session = lab.stop(guest)
    assert markers(session.events()) == numbered(3000, cpus=3)
    # An emulated guest's clock can leap by a millisecond while a CPU comes up.
    assert session.judge().cpus == {0, 1, 2}
    assert_in_place(session, session.guest)


def test_no_event_is_misplaced_while_parallel_vcpus_make_the_clock_leap(lab):
    guest = lab.boot("leaping")
    first, *_, last = sorted(os.sched_getaffinity(0))
    lab.sh(f"virsh vcpupin {guest} 0 {first}; virsh vcpupin {guest} 1 {last}")
    lab.start(guest, "--events", "sched_switch")
    lab.in_guest(guest, "cd /sys/devices/system/cpu/cpu1; for i in 1 2 3; do echo 0 >online; echo 1 >online; done")
    write_markers(lab, guest, 10000)
    session = lab.stop(guest)
    assert session.judge().flawless and session.judge(shift_ns=2_000_000).misplaced > 0


def test_a_guest_migrates_to_a_host_without_vtrace_and_its_session_ends(lab):
    guest = lab.boot("nomad")
    uri = second_libvirtd(lab)
    lab.afterwards(lambda: lab.run("virsh", "-c", uri, "destroy", guest, check=False))

    lab.run("vtracectl", "setup", guest)
    session = lab.start(guest)
    write_markers(lab, guest, 2)
    await_on_disk(lab, session, "marker cpu=1 seq=0")
    address = lab.sh(f"labctl address {guest}")
    lab.run("virsh", "migrate", "--live", "--unsafe", guest, uri, "tcp://127.0.0.1")

    session = sealed(lab, session)
    assert (session.manifest["ended_by"], markers(session.events())[1]) == ("migrated", [0])
    assert "org.vtrace.control" in lab.run("virsh", "-c", uri, "dumpxml", guest).stdout
    wait_for(lambda: lab.run("busybox", "ping", "-c1", "-W1", address, check=False).returncode == 0,
             "the guest to answer")


def test_no_agent_records_the_host_side_of_a_guest_with_no_controller(lab):
    guest = lab.define("bare", "--no-controller")
    lab.run("virsh", "start", guest)
    lab.start(guest, "--no-agent")
    lab.in_guest(guest, "true")
    session = lab.stop(guest)
    threads = session.guest["vcpu_threads"]
    [entry] = options(session.host_file, "GUEST")
    assert session.guest["file"] is None and channel_names(lab, guest) == []
    assert [int(pid) for pid in re.findall(r"\d+ (\d+) \[guest cpu", entry)] == threads and len(threads) == 2
    assert {(event.pid, event.task) for event in report(session.host_file)} >= {
        (threads[0], "CPU 0/TCG"), (threads[1], "CPU 1/TCG")}


def test_no_host_records_the_guest_alone(lab):
    lab.start("guest1", "--no-host")
    write_markers(lab, "guest1", 100)
    session = lab.stop("guest1")
    assert markers(session.events()) == numbered(100)
    assert [path.name for path in session.directory.glob("*.dat")] == ["trace-guest1.dat"]


def test_a_qemu_that_libvirt_does_not_manage_can_be_attached(lab):
    sockets = lab.scratch()
    ports = [word for port in ("control", "data") for word in (
        "-chardev", f"socket,id={port},path={sockets / port},server=on,wait=off",
        "-device", f"virtserialport,chardev={port},name=org.vtrace.{port}")]
    qemu = lab.spawn("qemu-system-x86_64", "-name", "own,debug-threads=on", "-accel", "tcg", "-smp", "2", "-m", "384",
                     "-nodefaults", "-display", "none", "-kernel", "/var/lib/libvirt/boot/vmlinux", "-initrd",
                     "/var/lib/libvirt/boot/initrd", "-append", "quiet tsc=reliable no_timer_check cryptomgr.notests",
                     "-device", "virtio-serial-pci", *ports)
    wait_for((sockets / "data").exists, "QEMU's sockets")
    lab.run("vtracectl", "attach", "own", "--control", sockets / "control", "--data", sockets / "data")
    wait_for(lambda: lab.run("vtracectl", "events", "own", check=False).returncode == 0, "the agent")

    session = lab.start("own")
    await_files(lab, session, 2)
    qemu.kill()
    session = sealed(lab, session)
    assert session.guest["pid"] == qemu.pid and len(session.guest["vcpu_threads"]) == 2
    assert_in_place(session, session.guest)
    assert "own" not in [guest["name"] for guest in lab.ctl("list")["guests"]]


def test_an_awkward_name_works_everywhere(lab):
    name = "-my \"old\" gäst's <vm> & $(co) %41 ".ljust(80, "x")
    lab.boot(name)
    assert name in [guest["name"] for guest in lab.ctl("list")["guests"]]
    for verb in (["setup"], ["enable"], ["disable"], ["events"], ["status"]):
        lab.run("vtracectl", *verb, "--", name)
    assert_records(lab, name)
    done = lab.run("vtracectl", "record", "--", name, "--", "in-guest", name, "guest-load markers 100")
    session = lab.fetch(done.stdout.strip())
    assert session.guest["name"] == name and markers(session.events()) == numbered(100)
    assert_in_place(session, session.guest)
    assert name in lab.run("vtrace", "report", "--", name).stdout

    # The command that a message suggests can be pasted as it is.
    refusal = lab.run("vtracectl", "start", "-e", "shed", "--", name, check=False).stderr
    assert "sched:sched_switch" in lab.sh(re.search(r"'(vtracectl events .*)'\.", refusal)[1])


@pytest.mark.parametrize("touch", ["setup", "setup --fifo", "enable"])
def test_a_touched_domain_boots_saves_and_restores_without_vtraced(lab, touch):
    guest = lab.define("touched")
    original = lab.sh(f"virsh dumpxml {guest}")
    lab.sh(f"vtracectl {touch} {guest}; labctl stop vtraced")
    if "fifo" not in touch:
        lab.afterwards(lambda: lab.sh("umount /var/lib/vtrace/channels", check=False))
        lab.sh("mount -t tmpfs tmpfs /var/lib/vtrace/channels")
    lab.sh(f"virsh start {guest}; virsh managedsave {guest}; virsh start {guest}")
    lab.in_guest(guest, "true")
    assert "org.vtrace.control" in channel_names(lab, guest)

    lab.sh(f"umount /var/lib/vtrace/channels || true; virsh destroy {guest}; labctl start vtraced")
    lab.run("vtracectl", "setup", "--undo", guest)
    assert lab.sh(f"virsh dumpxml {guest}") == original and not lab.ctl("status", guest)["enabled"]
