// Follows a guest clock that keeps no steady rate, as a counter that a hypervisor emulates may not.
//
// No straight line bounds such a clock, so the map runs through the fastest probe of each moment. Its error is how far
// those probes allow the map to be off, plus the most that the clock was seen to move from one of them to the next.
// Where the probes fell silent, as they do in a starved guest, nothing bounds it.
#pragma once

#include "daemon/clock/round_trip.h"

namespace vtrace::daemon {

// One map for all CPUs, of about `most_knots` knots at most. Nothing without a usable probe.
std::optional<ClockFit> fit_wandering(const ClockLog& log, Span span, ClockUnits units, size_t most_knots);

}  // namespace vtrace::daemon
