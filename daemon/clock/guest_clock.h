// Chooses the best method that a guest's samples allow.
#pragma once

#include "daemon/clock/host_clock.h"
#include "daemon/clock/samples.h"

namespace vtrace::daemon {

struct Causality;

struct GuestClock {
    std::string method = "none";
    int64_t error_ns = -1;
    // Into host cycles for a guest that counts cycles, into host nanoseconds otherwise. Empty for "none".
    std::vector<std::vector<Knot>> cpus;
    std::vector<std::string> remarks;

    // The guest's time at about this time on the host's trace clock.
    [[nodiscard]] uint64_t guest_time(uint64_t host_time) const;

    HostClock host;
    bool counts_cycles = false;
    std::vector<std::pair<int64_t, int64_t>> unbounded;  // host nanoseconds between which the error may not hold
};

// `first_time` is on the guest's clock: no event is older. `emulated` is given for a TSC that QEMU emulates.
GuestClock fit_guest_clock(ClockLog log, HostClock host, ftrace::TraceClock guest, uint32_t cpus, uint64_t first_time,
                           bool ended_cleanly, const Causality* emulated = nullptr);

}  // namespace vtrace::daemon
