VTRACE-AGENT(8)

# NAME

vtrace-agent - record a guest's ftrace events for its host

# SYNOPSIS

*vtrace-agent* [*--help*|*--version*]

# DESCRIPTION

*vtrace-agent* runs as root in a guest. It waits for the virtio-serial port
or Xen channel *org.vtrace.control*, and then for *vtraced*(8) on the host to ask
for a recording. Until then it does nothing. It has no configuration, opens no
network socket, and runs no commands.

It is one static executable, and needs only _/proc_, _/sys_, devtmpfs, and a
kernel with ftrace and the virtio_console driver. The package starts it through
udev when the port appears. Elsewhere, copy it into the guest and start it from
any init system.

It records in the private trace instance _instances/vtrace_, which exists only
during a recording. It stops tracing when the host disconnects or has been silent
for 60 seconds. The kernel stops the tracing if the agent is killed. On *SIGTERM*
it sends its last events and exits.

So that a crash loses little, it sends what has been recorded twice a second.
Where a CPU has recorded no more than four pages in that time, the agent leaves
out its own wake-ups, system calls, allocations and timers. The switches to and
from it go too if it had that CPU between two idle times, and nothing else
happened there meanwhile. Nothing is left out of the last half second, with a
tracer, stacks or kprobes, or if the agent runs in a PID namespace of its own.

Tracers and stacks are part of that instance, and probes are in the event group
_vtrace_vtrace_. When the agent starts, it removes those that a killed one has left.

The host can read whatever ftrace can show of the guest, and the kernel's symbols.
Through a kprobe, that is any of the kernel's memory.

# THE CLOCK ON ARM64

In an arm64 KVM guest the agent reads _/dev/ptpN_ of the driver *ptp_kvm*, which
places the guest's events among the host's all but exactly. Where the driver is a
module, the package has udev load it; without the package, run *modprobe ptp_kvm*.
Without the driver the clocks are aligned by round trips, which is less exact, and
the session's notes say so.

# MARKERS

While a recording runs, root can put text on the timeline:

```
echo "checkpoint begins" > /sys/kernel/tracing/instances/vtrace/trace_marker
```

# EVENTS FROM BEFORE THE AGENT STARTS

A kernel booted with, for example,

```
trace_event=sched,initcall trace_buf_size=8M trace_clock=x86-tsc
```

records into its top-level buffer from early in the boot. When the host captures
that boot, the agent hands these events over and switches them off. This is its
only use of the top-level buffer.

Give *trace_clock=x86-tsc* on x86, and *trace_clock=mono_raw* elsewhere.
Other clocks are converted, which adds to the session's clock error; and without
the argument, some kernels change their clock during the boot, which erases the
events up to then.

# SEE ALSO

*vtracectl*(1), *vtraced*(8)
