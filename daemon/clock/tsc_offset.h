// The exact map of a guest whose TSC the hypervisor derives from the host's.
#pragma once

#include <optional>

#include "daemon/clock/samples.h"

namespace vtrace::daemon {

// A map for each of `cpus` CPUs, or nothing if a probe contradicts the offsets. `second` is in host cycles.
std::optional<ClockFit> fit_tsc_offsets(const ClockLog& log, Span span, uint32_t cpus, uint64_t second);

}  // namespace vtrace::daemon
