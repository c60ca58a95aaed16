"""Capture on boot, with KVM and systemd."""
import pytest

from support.commands import wait_for
from support.traces import markers

pytestmark = pytest.mark.kvm


def enable(lab, *define_options):
    lab.define("booting", *define_options)
    lab.run("vtracectl", "enable", "booting", "--events", "sched", "--duration", "10m")


def finish_capture(lab):
    """Waits for the agent to join the boot's session, and ends it after some markers."""
    tracing = "cat /sys/kernel/tracing/instances/vtrace/tracing_on; cat /sys/kernel/tracing/instances/vtrace/set_event"
    wait_for(lambda: lab.in_guest("booting", tracing, check=False).startswith("1\nsched"), "the agent to record")
    lab.in_guest("booting", "guest-load markers 2")
    session = lab.stop("booting")
    assert session.manifest["origin"] == "boot"
    assert session.guest["clock"]["method"] == "tsc-offset"
    assert markers(session.events()) == {0: [0], 1: [0]}
    return session


@pytest.mark.parametrize("clock", ["trace_clock=x86-tsc", ""])
def test_events_from_before_the_agent_are_delivered_in_place(lab, clock):
    enable(lab, "--append", f"trace_event=sched:sched_switch,sched:sched_process_exec {clock}")
    lab.run("virsh", "start", "booting")

    session = finish_capture(lab)

    programs = [event.text.split()[0] for event in session.events() if event.name == "sched_process_exec"]
    assert programs.index("filename=/init") < programs.index("filename=/bin/vtrace-agent")
    assert session.judge().flawless


def test_a_guest_that_libvirt_autostarts_before_vtraced_is_captured(lab):
    enable(lab)
    lab.sh("virsh autostart booting; systemctl stop vtraced; labctl stop libvirtd")
    # libvirt autostarts only once for each boot of the host, which it remembers in this file.
    lab.sh("rm /run/libvirt/qemu/autostarted; labctl start libvirtd")
    wait_for(lambda: lab.sh("virsh domstate booting") == "running", "libvirt to start the guest")

    lab.sh("systemctl start vtraced")

    assert finish_capture(lab).judge().flawless
