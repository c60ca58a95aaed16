"""The main job: a guest and its host on one timeline, with nothing missing."""
import os
import pty
import re
import select
import signal
import subprocess

import pytest

from support.commands import BUILD, ROOT, run, wait_for
from support.lab import LAB
from support.recorder import (GUEST_INSTANCE, MIB, assert_placed_by_round_trips, assert_records, await_on_disk,
                              channel_names, daemon_directory, memory_bytes, numbered, own_instances, sealed,
                              unplug_channels, write_markers)
from support.traces import markers, options, report, vcpu_threads


def test_an_untouched_domain_gives_every_marker_once_over_sockets(lab):
    unplug_channels(lab, "guest1")

    lab.start("guest1", "--events", "sched")
    write_markers(lab, "guest1", 10000)
    session = lab.stop("guest1")

    merged = report(session.host_file, session.directory / "trace-guest1.dat")
    assert markers(event for event in merged if event.file == 1) == numbered(10000)
    assert [event.time for event in merged] == sorted(event.time for event in merged)
    assert (session.manifest["format"], session.manifest["state"]) == (1, "complete")
    assert (session.guest["lost_events"], session.guest["ended_by"], session.guest["notes"]) == (0, "stop", [])
    assert channel_names(lab, "guest1", "--inactive") == []
    assert "tainted" not in lab.sh("cat /var/log/libvirt/qemu/guest1.log").replace("tainted: high-privileges", "")
    assert own_instances(lab) == set()


def test_fifos_give_every_marker_once_even_after_stale_bytes(lab):
    guest = lab.define("piped")
    assert "migrates only" in lab.run("vtracectl", "setup", guest, "--fifo").stderr
    lab.run("virsh", "start", guest)
    lab.in_guest(guest, "true")
    facts = lab.ctl("status", guest)
    assert facts["channel"] == "fifo"

    for stale in (b"", os.urandom(20000) + b"\xf7VTR\x01\x00\x42\x00"):
        with open(lab.directory / "store/channels" / facts["uuid"] / "trace-path-cpu1.out", "wb") as fifo:
            fifo.write(stale)
        lab.start(guest)
        write_markers(lab, guest, 10000)
        session = lab.stop(guest)
        assert markers(session.events()) == numbered(10000)
        assert session.guest["notes"] == []


def test_every_domain_gets_its_fifos_and_socket(lab):
    guest = lab.define("idle", "--max-vcpus", "3")
    directory = lab.directory / "store/channels" / lab.ctl("status", guest)["uuid"]
    wait_for((directory / "agent-ctl-path").is_socket, "the socket")
    assert {path.name for path in directory.iterdir() if path.is_fifo()} == {
        f"trace-path-cpu{cpu}.{end}" for cpu in range(3) for end in ("in", "out")}
    lab.run("labctl", "remove", guest)
    wait_for(lambda: not directory.exists(), "a directory that no XML has named to go")


def test_a_marker_between_start_and_an_immediate_stop_is_kept_50_times(lab):
    directories = lab.sh(f"""for round in $(seq 50); do
        vtracectl start guest1 --events ftrace:print >/dev/null
        in-guest guest1 "echo round-$round- >{GUEST_INSTANCE}/trace_marker"
        vtracectl stop guest1
    done""").split()
    found = [re.findall(r"round-(\d+)-", lab.sh(f"trace-cmd report {path}/trace-guest1.dat")) for path in directories]
    assert found == [[str(number)] for number in range(1, 51)]


def test_round_trips_place_the_guest_where_its_threads_run(lab):
    session = assert_placed_by_round_trips(lab)

    threads = vcpu_threads(session.host_file, session.directory / session.guest["file"])
    assert [open(f"/proc/{threads[cpu]}/comm").read() for cpu in (0, 1)] == ["CPU 0/TCG\n", "CPU 1/TCG\n"]


def test_symbols_and_the_names_of_short_lived_tasks_are_in_the_file(lab):
    for _ in ("reads the symbols", "reuses them"):
        lab.start("guest1", "--events", "ftrace:print,sched_process_exit")
        write_markers(lab, "guest1", 2)
        printed = [event for event in lab.stop("guest1").events() if event.name == "print"]
        assert [(event.task, event.text.split(":")[0]) for event in printed] == [("guest-load",
                                                                                  "tracing_mark_write")] * 2


@pytest.mark.parametrize("spelling", [
    ["-e", "sched:sched_switch,sched_waking"],
    ["-e", "sched_switch", "-e", "sched_waki*"],
    ["--events=sched/sched_switch, SCHED_WAKING"],
])
def test_events_are_spelled_as_for_trace_cmd(lab, spelling):
    lab.start(*spelling, "guest1")
    lab.in_guest("guest1", "usleep 1000")
    assert {event.name for event in lab.stop("guest1").events()} == {"sched_switch", "sched_waking"}


def test_events_lists_what_the_guest_has_also_while_it_records(lab):
    idle = lab.ctl("events", "guest1", "sched_wak*")["events"]
    lab.start("guest1")
    assert "sched:sched_waking" in idle and all(event.startswith("sched:sched_wak") for event in idle)
    assert lab.ctl("events", "guest1", "sched_wak*")["events"] == idle
    [guest] = [guest for guest in lab.ctl("list")["guests"] if guest["name"] == "guest1"]
    assert (guest["state"], guest["channel"], guest["agent"]) == ("running", "socket", "vtrace")


def test_a_filter_and_host_events_and_a_duration_apply(lab):
    session = lab.start("guest1", "-e", "raw_syscalls:sys_enter", "--filter", "id == 110", "--host-events", "timer",
                        "--duration", "3s")
    lab.in_guest("guest1", "guest-load getppid 500")
    session = sealed(lab, session)
    assert {event.text.split(" (")[0] for event in session.events()} == {"NR 110"}
    assert {"hrtimer_start", "sched_switch"} <= {event.name for event in report(session.host_file)}
    assert session.manifest["ended_by"] == "duration"


def test_kept_plus_lost_is_written_and_the_loss_shows_everywhere(lab):
    lab.start("guest1", "-e", "ftrace:print", "--buffer-size", "8K")
    lab.in_guest("guest1", "kill -STOP $(agentctl pid); guest-load markers 20000; kill -CONT $(agentctl pid)")
    write_markers(lab, "guest1", 80000, "more")
    stopped = lab.run("vtracectl", "stop", "guest1")
    session = lab.fetch(stopped.stdout.strip())

    lost = session.guest["lost_events"]
    file = session.directory / session.guest["file"]
    assert lost > 0 and len(session.events()) + lost == 100000
    assert f"guest1: {lost} events were lost" in stopped.stderr and "--buffer-size" in stopped.stderr
    assert "EVENTS DROPPED" in run("trace-cmd", "report", file).stdout
    assert sum(int(count) for stat in options(file, "CPUSTAT") for count in re.findall(r"overrun: (\d+)", stat)) == lost


def test_a_copy_that_was_cut_off_is_readable_up_to_the_cut(lab):
    lab.start("guest1", "-e", "ftrace:print")
    write_markers(lab, "guest1", 10000)
    session = lab.stop("guest1")
    whole = run(BUILD / "analyzer/vtrace", "print", session.directory, "-e", "print").stdout.splitlines()
    file = session.directory / session.guest["file"]
    os.truncate(file, file.stat().st_size * 7 // 8)
    cut = run(BUILD / "analyzer/vtrace", "print", session.directory, "-e", "print", check=False)
    assert 5000 < len(cut.stdout.splitlines()) < len(whole) and set(cut.stdout.splitlines()) <= set(whole)
    assert "cut off" in cut.stderr


def test_memory_does_not_grow_with_the_trace(lab):
    lab.sh("labctl restart vtraced")
    lab.start("guest1", "-e", "raw_syscalls")
    lab.in_guest("guest1", "guest-load getppid 1200000")
    agent = lab.in_guest("guest1", "cat /proc/$(agentctl pid)/status")
    assert lab.ctl("stop", "guest1")["machines"][1]["bytes"] > 50 * MIB
    assert memory_bytes(agent, "VmHWM") < 10e6
    assert memory_bytes((daemon_directory(lab) / "status").read_text(), "VmHWM") < 50e6


def test_record_shows_progress_and_ctrl_c_seals(lab):
    terminal, other_end = pty.openpty()
    recorder = subprocess.Popen([LAB, "run", lab.directory, "vtracectl", "record", "guest1"], cwd=ROOT, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=other_end)
    lab.afterwards(lambda: (recorder.kill(), os.close(terminal), os.close(other_end)))
    shown = []

    def shows_progress():
        if select.select([terminal], [], [], 0)[0]:
            shown.append(os.read(terminal, 4096).decode())
        return re.search(r"\r\d+\.\d s, [\d.]+ KiB, 0 events lost", "".join(shown))
    wait_for(shows_progress, "the live line")
    write_markers(lab, "guest1", 100)
    recorder.send_signal(signal.SIGINT)
    directory = recorder.communicate()[0].strip()
    assert recorder.returncode == 0
    assert markers(lab.fetch(directory).events()) == numbered(100)


def test_record_runs_a_command_and_returns_its_status(lab):
    done = lab.run("vtracectl", "record", "guest1", "--", "in-guest", "guest1", "guest-load markers 100; exit 7",
                   check=False)
    assert done.returncode == 7
    assert markers(lab.fetch(done.stdout.strip()).events()) == numbered(100)


def test_a_session_of_record_ends_with_its_client(lab):
    recorder = lab.spawn("vtracectl", "record", "guest1")
    session = recorder.stderr.readline().split()[2].rstrip(".")
    recorder.kill()
    assert sealed(lab, session).manifest["ended_by"] == "client-left"


def test_busctl_alone_starts_watches_and_stops_a_session(lab):
    monitor = lab.spawn("busctl", "monitor", "--json=short", "--match", "sender=org.vtrace1,type=signal")
    assert "Monitoring" in monitor.stderr.readline()
    path = lab.sh("busctl call org.vtrace1 /org/vtrace1 org.vtrace1.Manager StartSession 'asa{sv}' 1 guest1 1 "
                  "Events as 1 sched").split('"')[1]

    def await_signal(state):
        assert any(path in line and f'"data":"{state}"' in line for line in monitor.stdout)
    await_signal("recording")
    write_markers(lab, "guest1", 100)
    lab.sh(f"busctl call org.vtrace1 {path} org.vtrace1.Session Stop")
    await_signal("complete")
    directory = lab.sh(f"busctl get-property org.vtrace1 {path} org.vtrace1.Session Directory").split('"')[1]
    assert markers(lab.fetch(directory).events()) == numbered(100)


def test_the_daemon_finds_a_libvirtd_that_starts_later(lab):
    lab.sh("labctl stop vtraced; labctl stop libvirtd; labctl start vtraced")
    refused = lab.run("vtracectl", "start", "guest1", check=False)
    assert refused.returncode == 1 and "Check that libvirtd is running" in refused.stderr
    lab.sh("labctl start libvirtd")
    wait_for(lambda: "/guest/" in lab.sh("busctl tree --list org.vtrace1"), "the guests to appear unasked")
    assert_records(lab, "guest1")


def test_a_marker_file_held_open_does_not_block_the_next_recording(lab):
    lab.start("guest1", "-e", "sched_switch", "--filter", "next_pid == 99999")
    holder = lab.in_guest("guest1", f"exec 3>{GUEST_INSTANCE}/trace_marker; sleep 1000 >/dev/null 2>&1 & echo $!")
    lab.stop("guest1")
    lab.start("guest1", "-e", "sched_switch")
    lab.in_guest("guest1", f"kill {holder}; guest-load markers 100")
    events = lab.stop("guest1").events()
    assert markers(events) == numbered(100) and any(event.name == "sched_switch" for event in events)


def test_the_agent_shows_in_an_idle_guest_only_where_it_met_other_work(lab):
    agent = lab.in_guest("guest1", "agentctl pid")
    session = lab.start("guest1", "--events", "sched")
    lab.in_guest("guest1", f"""for edge in begins ends; do
            sleep 1.5; read _ _ turns </proc/{agent}/schedstat; echo idling $edge $turns >{GUEST_INSTANCE}/trace_marker
        done; sleep 1.5""")
    await_on_disk(lab, session, "idling ends")
    events = lab.stop("guest1").events(raw=True)

    begin, end = (event for event in events if "idling" in event.text)
    assert int(end.text.split()[-1]) > int(begin.text.split()[-1])
    events = [event for event in events if begin.time < event.time < end.time]
    assert not [event for event in events if event.name != "sched_switch" and f" pid={agent} " in event.text]
    for cpu in (0, 1):
        changes = [re.findall(r"(?:prev|next)_pid=(\d+)", event.text) for event in events if event.cpu == cpu]
        switches = [change for change in changes if change]
        assert [change[0] for change in switches[1:]] == [change[1] for change in switches[:-1]]
        assert (["0", agent], [agent, "0"]) not in zip(changes, changes[1:])
