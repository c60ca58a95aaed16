vtrace(1)

# NAME

vtrace - explain a recording of a host and its virtual machines

# SYNOPSIS

*vtrace* *report*|*vcpus*|*exits*|*disks*|*packets*|*host*|*print*|*check* _SESSION_ [_OPTION_...]

*vtrace why* _SESSION_ *--task* _NAME_|_PID_ [*--guest* _NAME_] [_OPTION_...]

*vtrace diff* _BEFORE_ [_AFTER_] [_OPTION_...]

*vtrace export* _SESSION_ [*--format* perfetto|ctf|html] [_OPTION_...] *-o* _PATH_

*vtrace merge* [*--host* _FILE_] [*--guest* [_NAME_=]_FILE_]... [*--xen* _FILE_] [_OPTION_...] *-o* _DIR_

# DESCRIPTION

*vtrace* says why a virtual machine was slow: who took its CPU time, which limit
held it back, and where its disk requests and packets waited. It only reads files, and needs no daemon
and no privilege beyond that.

_SESSION_ is a session's id, the name or UUID of a guest, or a directory. The
directory may also hold just the files of *trace-cmd record -A*; naming the
host's file picks one recording among several.
trace.dat versions 6 and 7 are read, uncompressed or with zstd or zlib.

It may also be a host's trace alone: a trace.dat, a perf.data, tracefs' _trace_
file, or the text of *trace-cmd report* or *perf script*, plain or compressed
with gzip, zstd or xz. "-" is standard input. Such a trace gives the part of the
answer that its events hold. Where its own counts or a damaged line show that
events are missing, the time is unknown. The vCPUs of a VM that it does not list
are a guest _PROGRAM_-_PID_ if it tells their process, and otherwise each is a
guest, thread-_TID_. What is compressed or piped may come to 64 GiB, in *TMPDIR*.

A directory with one machine's kernel trace of LTTng is such a trace too, also a
snapshot or rotated chunks. It needs libbabeltrace2. Events and fields get
ftrace's names, and times are seconds since 1970. An event's thread comes from
the context _tid_, or else from sched_switch. Nested structures, other contexts
and traces of user space are left out.

Of a perf.data, as *perf kvm stat record*, *perf sched record* or *perf record*
leave it, the tracepoints are read. If perf was killed, only what it wrote with
*-o -* can be read.

A guest means its open session, or else the one that ended last, as it does to
*vtracectl*(1). An open or unsealed session cannot be read. If a snapshot or
another session of the guest has ended since the open one began, that is read,
and named on standard error. Otherwise the command fails.

A damaged or cut-off file gives what can be read. What cannot is named on
standard error.

# VERBS

*report* [*-n* _N_]
	The first line is the cause that harmed a guest most or, without any, the
	verdict; see *CAUSES*. The first _N_ causes (4) come with their evidence and a
	command to try. Lines that start with "!" are reasons to doubt the rest. The
	heading gives the span, how much of it is held in full if the oldest events
	were dropped, and the time of day. The first _N_ rows of the main tables follow,
	and with several guests, one that ranks them and says who harms whom.

*vcpus* [*-n* _N_]
	Each vCPU's time by state, the tasks that held its CPU while it was ready to
	run, the guest tasks that were stalled, and the longest stalls. Rankings
	have _N_ rows (10).

*exits*
	For each vCPU and reason: count, share of the vCPU's exits, and their total,
	mean, median, 99th percentile and longest time on the CPU. Time asleep is
	kept apart. Then the ports, devices and registers that they were for, each with
	its usual cure.

*disks*
	For each virtual disk: its requests, their latency, and the mean time that one
	spent in the guest's queue, in the hypervisor and in the host's storage. Without
	the guest's block events, QEMU's statistics give the last two.

*why* *-t*|*--task* _NAME_|_PID_ [*-g*|*--guest* _NAME_] [*-n* _N_]
	Where a guest task's time went: running, in the hypervisor, with its vCPU taken,
	queued in the guest, waiting for disk, network or another task, asleep, paused
	or unknown. The parts add up to its life within the recording. Each comes with
	up to _N_ (10) of those behind it, on either side of the VM's boundary. _PID_ is
	the guest's. Tasks of one name are added up; if several guests have one,
	*--guest* must choose. If the guest was recorded with *--stacks sched_switch*,
	it also lists where in the kernel the task slept.

*packets* [*--each*]
	The time between the hops of packets on their way between a tap device and a
	guest's network stack. The session must have been recorded with
	*--packets*. *--each* adds a line for every packet.

*host* [*-n* _N_]
	Who used the host's CPUs: the first _N_ (10) VMs, systemd units and processes
	outside any unit. Then every VM, recorded or not, with its threads' roles,
	pinning, CPU time and time waiting for a CPU, the CPU quotas that held it back,
	and what libvirt reported. It needs the session's inventory.

*print* [*-m* _MACHINES_] [*-e* _EVENTS_] [*-c* _CPUS_]
	The events of all machines in order of time. Lists are comma-separated or
	repeated. _EVENTS_ are written as sched, sched:sched_switch, sched_switch
	or 'sched\*'; _CPUS_ as 0,2-5. A gap in a CPU's events is the event
	*lost_events*. A kernel stack has a line for each frame. A function graph is
	indented by depth, with each call's duration at its end.

*check*
	Tests the clock sync: a guest event can happen only while its vCPU runs. Also
	prints the shifts of the guest's times that would pass, within 100 ms either
	way. The verdict is *good*, *approximate* (events are misplaced, by no more
	than the stated error), *failed*, *unverified* (no event could be judged) or
	*missing* (the guest has no sync).

*diff* _BEFORE_ [_AFTER_] [*--split* _TIME_] [*-n* _N_] [*-o* _FILE_]
	Whether a remedy worked, in the first line. Each cause of each guest is
	*gone*, *smaller*, the *same*, *larger* or *new*; or *unknown*, if either
	session could not check it or it struck too rarely to tell. vCPU states, stalls
	and the _N_ (4) kinds of exit that changed most follow. All are rates, and a
	difference within the noise counts as none.

	*--from* and *--to* are read for each session, so +2s counts from the start of
	each. With *--split*, _BEFORE_ ends and _AFTER_ begins at that time, and one
	session can be both. *-o* also writes an HTML page with both timelines.

*export* [*-f* _FORMAT_] [*--only* _GUEST_] *-o* _PATH_
	Writes one *perfetto* file (.pftrace), a new *ctf* directory (.ctf) or one
	offline *html* page (.html) with the causes and a timeline. Without *-f* the
	extension decides. The path "-" is standard output. An existing file is
	replaced only once the export is complete. The Perfetto file has every event,
	the causes, each vCPU's states, stalls and exits, counters, and packets as flows.

	*--only* writes what can be handed to that guest's owner: its own events except
	those of the network and of probes, its vCPUs' states and exits, and its causes
	without their culprits. Times remain the host's.

*merge* *-o* _DIR_
	Makes a session, in a new or empty directory, from traces that were recorded
	apart. See *MERGING*.

# OPTIONS

*--from* _TIME_, *--to* _TIME_
	Look only at this window; see *TIMES*. For every verb but *merge*.

*--json*[=*pretty*]
	Print JSON. *print* gives one line for each event, also with *pretty*.

*--no-legend*
	Leave out the tables' titles and headings.

*--no-pager*
	Do not show long text in a pager. *vtracectl*(1) describes *PAGER* and *NO_COLOR*.

*-h*, *--help*, *--version*
	Print help, also for a verb, or the version.

# TIMES

*489.412*
	Trace seconds, as *print* shows them.

*+1.5s*
	That long after the first event, also for *--to*.

*03:12*, *03:12:07.412*, *'2027-01-02 03:12'*, *2027-01-02T02:12:07Z*
	The time of day. Without a date, it is on the day that puts it in or nearest
	to the recording. Without Z, UTC or an offset such as +01:00, it is in the zone
	that the report's heading shows: the recording host's if the session has it,
	and otherwise yours. It is approximate for sessions of vtrace 0.1.0, and
	unknown for trace-cmd's files unless they were recorded with *--date*.

States and stalls are cut at the window's ends, and are right even if they began
before it. Exits and packets count, whole, where they begin. A window that
misses the recording is bad usage, except that *print* just prints nothing.

# MERGING

A _FILE_ is a trace.dat or perf.data file, a directory of LTTng's,
tracefs' _trace_ file, the text of
*trace-cmd report* or *perf script*, or a session. It is never modified. Lines of text that are
no event are counted and the first is shown.

A guest's clock comes from the first of these that applies: its own TIME_SHIFT,
*--tsc-offset*, a kvm_write_tsc_offset event in the host's trace, inference, and
the wall clock of *trace-cmd record --date*, which is coarse. Inference finds
the shift and drift that put every guest event inside its vCPU's running time,
and refuses if several do or none does.

*--host* _FILE_
	The host's trace, best with kvm_entry and kvm_exit. With *--xen*, dom0's.

*--guest* [_NAME_=]_FILE_
	A guest's trace. Repeat it for each guest. With *--xen*, a name such as dom4
	also says which domain it is.

*--tsc-offset* [_NAME_=]_N_
	The guest's TSC minus the host's, in cycles: signed, hex, or unsigned as the
	kernel prints it. Both traces should be on the clock x86-tsc.

*--tsc-khz* _N_
	The TSC's rate, to turn cycles into seconds. *--xen* requires it.

*--clock* infer|wall-clock|same
	Insist on one method. *same* takes the times as they are.

*--xen* _FILE_
	The output of *xentrace*(8), whose clock becomes the session's.

*--domain* _NAME_=_ID_
	Call a Xen domain _NAME_ rather than dom0, dom4 and so on.

# CAUSES

A guest's verdict is *slowed*, *own-fault* (the host is not at fault), *healthy*
or *inconclusive* (too little evidence, which is never an all-clear). Harm is a
cause from 10% of a vCPU, disk or interface on, or with one stall of 100 ms.
_causes.md_ in the documentation says how each is found.

[[ *neighbour-vm*, *host-task*
:[ Another VM, or a process or unit of the host, has its CPUs
|  *host-overcommit*
:  Many do, and none stands out
|  *own-pinning*
:  Its own threads must share a CPU
|  *cpu-quota*, *disk-limit*
:  A limit holds it back
|  *host-interrupts*
:  Interrupts run on its CPUs
|  *slow-wakeup*
:  Idle CPUs are slow to wake
|  *vmm-starved*, *vmm-blocked*
:  QEMU waits for a CPU; a vCPU waits for QEMU
|  *disk-slow*
:  The host's storage is slow, or somebody fills it
|  *host-memory*
:  The host swaps, reclaims or faults in its memory
|  *exit-storm*
:  It exits too often
|  *lock-holder-preempted*
:  It waits for a lock whose holder has no CPU
|  *split-lock*
:  The host punishes its split locks
|  *halt-polling*
:  It burns a host CPU while it is idle
|  *paused*
:  It was suspended, saved, migrated or stopped
|  *network*
:  Its packets are queued or dropped
|  *guest-overload*, *guest-memory*
:  It has too few vCPUs, or too little memory, for its own work
|  *no-kvm*
:  It is emulated

# STATES

*guest*
	Runs guest code. Without KVM events, all time on a CPU.

*hypervisor*
	On a CPU, in the host's kernel.

*vmm*
	On a CPU, after a return to QEMU.

*polling*
	On a CPU after a halt, spinning for a wake-up.

*idle*
	Asleep after a halt. Without KVM events, any interruptible sleep.

*blocked*
	Asleep for another cause.

*waiting*
	Woken, and not yet on a CPU.

*preempted*
	Taken off its CPU while it could have run.

*unknown*
	Before its first event, and where events are missing.

# JSON

Times are nanoseconds on the host's clock. Except from *print*, the object also
has *session*, *begin_ns*, *span_ns*, *complete_ns* (the end of the span in which
no machine lacks its oldest events), *warnings* and *wall_clock*. The last is null
if the time of day is unknown, and otherwise has begin_unix_ns (the time since the
epoch at *begin_ns*), utc_offset_s and approximate.

*print*
	machine, cpu, time_ns, pid, task, system, event, fields (raw values), and
	names (what the trace calls some of those values; for the caller of a
	kernel_stack, a list of functions).

*check*
	guests: name, verdict, method, error_ns, unbounded_ns (if any), placed, misplaced, unjudged,
	worst_ns (how far an event is misplaced at most), and
	feasible_shift_ns as [low, high] or null.

*vcpus*
	vcpus: guest, cpu, thread, states_ns, stall_count, stalled_tasks (task, pid,
	ns), longest_stalls (time_ns, ns, state, host_cpu, task, pid, mostly) and
	preempted_by (task, pid, ns, machine, vcpu). When the holder was a vCPU,
	vcpu has its guest, cpu and thread, and task and pid are those inside it if
	machine names that guest. A pid has an entry for each name that it had.

*exits*
	exits: guest, cpu, reason, count, share, timed (those whose end was seen),
	total_ns, mean_ns, p50_ns, p99_ns, max_ns, asleep_ns, stalled_ns. exit_targets:
	guest, target, count, total_ns, cure.

*disks*
	disks: guest, disk, source (guest or qemu), requests, reads, writes, flushes,
	read_bytes, write_bytes, total_ns, mean_ns, p50_ns, p99_ns, max_ns. guest_ns,
	hypervisor_ns and host_device_ns add up to total_ns; starved_ns is the part of
	the second in which QEMU waited for a CPU. What is not known is null.

*why*
	guest, task, pids, total_ns, parts_ns (running, hypervisor, vcpu_taken, queued,
	disk, network, task, sleeping, paused, unknown), details (part, what, ns) and
	sleeps (stack, with the innermost function first; count, ns).

*packets*
	packets: guest, direction (to-guest or to-host), match (exact, inferred or
	unmatched), dropped, length, header, hops (name, time_ns). packet_summary
	has the counts and percentiles.

*host*
	owners: kind (vm, unit, kernel, process or unknown), name, cpu_ns, share (of one
	CPU) and processes (name, cpu_ns). vms: name, uuid, type, recorded, pid, cgroup,
	settings, devices, throttled (cgroup, throttled_ns) and threads (role, vcpu,
	name, tids, pinned_to, cpu_ns, waited_ns). Threads with one role and name share
	an entry, which lists up to 16 of their ids. vm_events: time_ns, vm, event,
	reason. cpus: cpu, package, core, node, isolated. waited_ns and throttled_ns
	come from samples, and cover counted (from_ns, to_ns), which can be wider than
	the span.

*report*
	causes, worst first: guest, cause, lost_ns (added up over its vCPUs), share and
	vcpu (of the one that lost most; vcpu may be null), longest_ns and at_ns (the
	worst stall), culprit, summary, evidence, remedy. culprit is null, or has kind
	(vm, process, unit, device or limit), name, pid and unit; the last two may be
	null. remedy is a shell command, which may end in a comment. verdicts, the
	worst off first: guest, verdict, summary, checked, tracer_ns (what vtrace
	itself took from it). not_checked: guest, cause, why.

	Also findings (the summaries, and other sentences), notes, machines (name, role, file, events, lost_events, gaps, clock,
	and held_from_ns and held_ns for the time in which all its CPUs were recorded),
	and guests, vcpus, exits, exit_targets and packet_summary as above.

*diff*
	answer, warnings, before and after (each with the keys common to all verbs),
	and guests: guest, outcome (fixed, better, unchanged, moved, worse, healthy or
	unknown), summary, causes, states, exits and stalls. The last three are
	objects by state, by reason or all, and by all or long (10 ms or more). Each
	entry has change, before, after and noise: nanoseconds or events a second, or
	null. A cause also has cause, culprit (kind, name), remains (it is a cause in
	_AFTER_) and why (its change is unknown).

*merge*
	The new session's manifest, and nothing else.

# ENVIRONMENT

*VTRACE_STATE_DIRECTORY*
	Sessions are looked for in its subdirectory _sessions_. The default is
	_/var/lib/vtrace_, which root and the group *vtrace* can read.

*TMPDIR*
	Where *export --only* keeps the vCPUs' states while it runs, and where other
	tools' traces are converted. The default is _/var/tmp_.

*TZ*
	The zone for times of day, where the session does not give one.

# EXIT STATUS

0 for success, 1 for failure and 2 for bad usage. *check* exits with 0 only if
every guest's verdict is *good*.

# EXAMPLES

Find out what slowed a guest, then look at the moment of a stall:

```
vtracectl record guest1 --events sched --duration 5s
vtrace report guest1
vtrace print guest1 --from 489.412 --to 489.482 -e sched_switch
vtrace export guest1 -o guest1.html
```

Look at the seconds that an alert names:

```
vtrace report guest1 --from 03:12:05 --to 03:12:10
```

Line up two recordings that were made separately:

```
vtrace merge --host host.dat --guest web=guest.txt -o merged
vtrace report merged
```

# SEE ALSO

*vtracectl*(1), *vtraced*(8), *trace-cmd-report*(1), *babeltrace2*(1)
