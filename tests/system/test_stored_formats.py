"""What a released vtraced has stored opens, whole, in this one."""
import pytest

from support.commands import ROOT
from support.lab import SESSIONS
from support.recorder import numbered, sealed
from support.traces import markers


@pytest.mark.parametrize("archive, method, tag, count", [("format-1-sealed", "tsc-offset", "after", 200),
                                                         ("format-1-open", "round-trip", "marker", 100)])
def test_a_stored_session_opens(lab, archive, method, tag, count):
    lab.sh(f"labctl stop vtraced; tar -C {SESSIONS} -xf {ROOT}/tests/data/sessions/{archive}.tar.xz")
    lab.sh("labctl start vtraced")
    [stored] = lab.ctl("sessions")["sessions"]
    session = sealed(lab, stored["id"])

    assert (session.manifest["format"], session.guest["clock"]["method"]) == (1, method)
    assert markers(session.events(), tag) == numbered(count)
    assert lab.sh(f"vtrace print {stored['id']}").count(f"{tag} cpu=") == count
