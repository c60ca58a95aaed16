"""One busy story for a daemon that was built with sanitizers. './dev test sanitize' builds those daemons."""
import pytest

from support.commands import ROOT, wait_for
from support.peer import Peer
from support.recorder import await_files, numbered, write_markers
from support.traces import markers

# libvirt and GLib are not instrumented, so ThreadSanitizer cannot see their locks.
SANITIZERS = ["UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1",
              f"TSAN_OPTIONS=suppressions={ROOT}/tests/system/support/tsan-suppressions"]


@pytest.mark.sanitized
@pytest.mark.parametrize("build", ["build-sanitize", "build-threads"])
def test_the_sanitizers_find_nothing(lab, build):
    log = lab.scratch() / "log"
    lab.sh("labctl stop vtraced")
    # These sanitizers need the address space laid out without randomisation.
    daemon = lab.spawn("sh", "-c", 'exec "$@" 2>"$0"', log, "env", *SANITIZERS, "setarch", "-R",
                       ROOT / build / "daemon/vtraced")
    wait_for(lambda: daemon.poll() is not None or lab.run("vtracectl", check=False).returncode == 0, "the daemon")
    assert daemon.poll() is None, log.read_text()

    assert lab.run("vtracectl", "start", "guest1", "guest2", "-e", "shed", check=False).returncode == 1
    peer = Peer(lab)
    window = lab.start("guest1", peer.name, "--keep-last", "4M")
    other = lab.start("guest2")
    peer.send_markers(0, 3000)
    write_markers(lab, "guest2", 1000)
    lab.sh(f"vtracectl events guest1; vtracectl remove $(vtracectl snapshot {window}); vtracectl status {window}")
    peer.send_pages(0, b"not a page")
    lab.in_guest("guest2", "agentctl stop; agentctl start")
    await_files(lab, other, 3)
    lab.sh("virsh suspend guest1; virsh resume guest1; labctl restart libvirtd; vtracectl list")
    session = lab.stop(other)
    assert markers(session.events(session.guests[0])) == numbered(1000)

    daemon.terminate()
    status = daemon.wait()
    assert status == 0 and "Sanitizer" not in log.read_text(), log.read_text()
    assert lab.fetch(window).manifest["ended_by"] == "daemon-stop"
