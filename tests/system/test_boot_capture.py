"""Guests that record their own boots."""
from support.commands import wait_for
from support.recorder import await_tracing, channel_names, numbered, sessions_of, write_markers
from support.traces import markers, report


def boot_session(lab, count):
    """Waits for the count-th boot capture."""
    return wait_for(lambda: sessions_of(lab, "boot")[count - 1:], f"boot capture {count}")[0]["id"]


def finish_boot(lab, guest, count):
    session = boot_session(lab, count)
    await_tracing(lab, guest)
    write_markers(lab, guest, 100)
    session = lab.stop(session)
    assert markers(session.events()) == numbered(100)
    return session


def test_enable_captures_every_kind_of_boot_until_disable(lab):
    lab.define("before", "--append", "trace_event=initcall,sched:sched_switch trace_clock=x86-tsc")
    lab.run("vtracectl", "enable", "before", "--events", "sched_switch", "--duration", "10min")
    lab.afterwards(lambda: lab.run("labctl", "remove", "after"))
    lab.sh("virsh domrename before after; labctl restart vtraced; virsh start after")

    session = finish_boot(lab, "after", 1)
    events = session.events()
    assert any("func=init_tsc_clocksource" in event.text for event in events if event.name == "initcall_start")
    assert report(session.host_file)[0].time < events[0].time
    verdict = session.judge()
    assert verdict.beyond_host == 0 and verdict.worst_ns <= session.guest["clock"]["error_ns"]
    assert lab.in_guest("after", "cat /sys/kernel/tracing/set_event") == ""

    lab.run("labctl", "reboot", "after")
    finish_boot(lab, "after", 2)

    # A daemon that restarts does not take a boot that it has seen for a new one, but finds one that it missed.
    lab.sh("labctl restart vtraced; vtracectl list")
    assert len(sessions_of(lab, "boot")) == 2
    lab.sh("labctl stop vtraced; virsh destroy after; virsh start after; labctl start vtraced")
    finish_boot(lab, "after", 3)

    lab.sh("vtracectl disable after; virsh destroy after; virsh start after; vtracectl status after")
    assert len(sessions_of(lab, "boot")) == 3 and channel_names(lab, "after", "--inactive")


def test_a_pattern_captures_a_transient_domain(lab):
    lab.configure({"boot": {"duration": "10min", "domains": [{"name": "web-*", "events": ["ftrace:print"]}]}})
    lab.afterwards(lambda: lab.run("labctl", "remove", "web-7"))
    lab.sh("labctl xml web-7 | virsh create /dev/stdin")
    assert {event.name for event in finish_boot(lab, "web-7", 1).events()} == {"print"}


def test_a_reboot_loop_keeps_only_its_newest_sessions(lab):
    lab.configure({"store": {"automatic_sessions_per_guest": 2}, "boot": {"duration": "100ms"}})
    manual = lab.start("guest1")
    lab.stop(manual)
    guest = lab.define("looping")
    lab.sh(f"vtracectl enable {guest}; virsh start {guest}")

    first = boot_session(lab, 1)
    seen = set()
    while len(seen) < 6:
        seen |= wait_for(lambda: {session["id"] for session in sessions_of(lab, "boot")} - seen, "another capture")
        wait_for(lambda: all(session["state"] == "complete" for session in sessions_of(lab, "boot")), "its end")
        lab.run("virsh", "reset", guest)
    lab.run("vtracectl", "disable", guest)

    def holds_two_of_the_newest():
        kept = [session["id"] for session in sessions_of(lab, "boot")]
        return len(kept) == 2 and first not in kept
    wait_for(holds_two_of_the_newest, "the store to settle", timeout=20)
    assert [session["id"] for session in sessions_of(lab, "manual")] == [manual]
