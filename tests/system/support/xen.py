"""Decodes xentrace's output with no vtrace code, to judge recordings made on Xen."""
import struct
from collections import defaultdict

from .traces import Runs, Verdict, options, report

WINDOW = 0x2001f003
RUNNING = 0


def records(file):
    """The (event, TSC, words) of each record that has a time. The file must consist of whole windows."""
    data, found, at = file.read_bytes(), [], 0
    while at < len(data):
        mark, _cpu, length = struct.unpack_from("<III", data, at)
        assert mark == WINDOW and at + 12 + length <= len(data), f"There is no whole window at byte {at} of {file}"
        at, end = at + 12, at + 12 + length
        while at < end:
            [header] = struct.unpack_from("<I", data, at)
            count, timed = header >> 28 & 7, header >> 31
            if timed:
                tsc, *words = struct.unpack_from(f"<Q{count}I", data, at + 4)
                found.append((header & 0xfffffff, tsc, words))
            at += 4 + 8 * timed + 4 * count
    return sorted(found, key=lambda record: record[1])


def machine(session, role):
    [only] = [entry for entry in session.manifest["machines"] if entry["role"] == role]
    return only


def state_changes(session):
    """The (nanoseconds, domain, vCPU, old state, new state) of the session's Xen trace, on dom0's time scale."""
    [scale] = options(session.host_file, "TSC2NSEC")
    multiplier, shift = map(int, scale.split()[:2])
    return [(tsc * multiplier >> shift, words[0] >> 16, words[0] & 0xffff, event >> 8 & 15, event >> 4 & 15)
            for event, tsc, words in records(session.directory / machine(session, "hypervisor")["file"])
            if event & 0xffff00f == 0x21001]


def judge(session, role, shift_ns=0):
    """The causal test: an event of dom0 or the guest can happen only while Xen runs its vCPU."""
    entry = machine(session, role)
    changes = state_changes(session)
    by_vcpu = defaultdict(list)
    for time, domain, vcpu, old, new in changes:
        if domain == entry.get("facts", {}).get("xen_domain", 0) and RUNNING in (old, new):
            by_vcpu[vcpu].append((time, new == RUNNING))
    runs = {vcpu: Runs(own) for vcpu, own in by_vcpu.items()}

    files = [session.host_file] + ([session.directory / entry["file"]] if role == "guest" else [])
    events = (event for event in report(*files, raw=True) if event.file == len(files) - 1)
    return Verdict("xen").count(events, runs, (changes[0][0], changes[-1][0]), shift_ns)
