"""Guests that run Debian's 'trace-cmd agent', reached over vsock."""
import pytest
from support.commands import wait_for
from support.recorder import unplug_channels
from support.traces import markers

pytestmark = pytest.mark.kvm

TRACING = "/sys/kernel/tracing"


def agent_shown(lab):
    [guest] = [guest for guest in lab.ctl("list")["guests"] if guest["name"] == "guest1"]
    return guest["agent"]


@pytest.fixture
def stock(lab):
    """guest1 as a user has it: trace-cmd's agent in place of ours, and no channel."""
    pid = lab.in_guest("guest1", "agentctl stop; trace-cmd agent >/run/stock.log 2>&1 & echo $!")
    lab.afterwards(lambda: lab.in_guest("guest1", f"kill {pid}; agentctl start"))
    unplug_channels(lab, "guest1")
    wait_for(lambda: agent_shown(lab) == "trace-cmd", "'list' to show the agent")


def record_markers(lab):
    lab.start("guest1", "--events", "sched")
    lab.in_guest("guest1", f"""for cpu in 0 1; do
        taskset -c $cpu sh -c 'for n in $(seq 0 99); do echo "marker cpu=$0 seq=$n"; done' $cpu >{TRACING}/trace_marker
    done""")
    session = lab.stop("guest1")
    assert markers(session.events()) == {0: list(range(100)), 1: list(range(100))}
    return session


def test_the_stock_agent_records_in_exact_sync_until_ours_is_there(lab, stock):
    refused = lab.run("vtracectl", "start", "guest1", "--events", "no_such_event", check=False)
    assert refused.returncode == 1 and "trace-cmd list -e" in refused.stderr
    refused = lab.run("vtracectl", "start", "guest1", "--stacks", "sched_switch", check=False)
    assert refused.returncode == 1 and "Install vtrace-agent" in refused.stderr

    session = record_markers(lab)
    assert (session.guest["agent"], session.guest["ended_by"]) == ("trace-cmd", "stop")
    assert session.guest["clock"] == {"method": "tsc-offset", "error_ns": 0}
    verdict = session.judge()
    assert verdict.flawless and verdict.by == "kvm" and verdict.cpus == {0, 1}
    notes = " ".join(session.guest["notes"])
    assert "task names" in notes and "loss counters" in notes and "cut off" not in notes
    assert "org.vtrace" not in lab.sh("virsh dumpxml --inactive guest1")
    assert lab.in_guest("guest1", f"cat {TRACING}/set_event; ls {TRACING}/instances") == ""

    lab.in_guest("guest1", "agentctl start")
    lab.start("guest1")
    assert lab.stop("guest1").guest["agent"].startswith("vtrace-agent")
    assert agent_shown(lab) == "vtrace"


def test_being_looked_for_does_not_leave_the_stock_agent_busy(lab, stock):
    """It stays so for good if the child that it forks for a connection exits first, which this makes likely."""
    setting = "/proc/sys/kernel/sched_child_runs_first"
    lab.afterwards(lambda: lab.in_guest("guest1", f"echo 0 >{setting} || true"))
    lab.in_guest("guest1", f"echo 1 >{setting}; for pid in $(pidof trace-cmd); do taskset -p 1 $pid; done; true")

    lab.sh("for round in $(seq 20); do vtracectl list; done")

    lab.start("guest1", "--events", "sched_switch", "--require-agent")
    assert lab.stop("guest1").guest["agent"] == "trace-cmd"


def test_without_tsc_offsets_the_clocks_are_compared_by_round_trips(lab, stock):
    in_daemon = ["nsenter", "--mount", "--target", lab.sh("labctl pid vtraced")]
    lab.run(*in_daemon, "mount", "-t", "tmpfs", "none", "/sys/kernel/debug/kvm")
    lab.afterwards(lambda: lab.run(*in_daemon, "umount", "/sys/kernel/debug/kvm"))

    session = record_markers(lab)
    verdict = session.judge()
    assert session.guest["clock"]["method"] == "round-trip"
    assert verdict.placed > 0 and verdict.worst_ns <= session.guest["clock"]["error_ns"]
