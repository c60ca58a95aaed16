// What is noted about a guest's clock during a recording, and what is made of it afterwards.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/format/time_shift.h"

namespace vtrace::daemon {

// The guest read `guest` on its clock at some host time from `sent` to `received`.
struct Probe {
    uint64_t sent = 0;
    uint64_t received = 0;
    uint64_t guest = 0;
    uint64_t cpu = 0;
    // The host times to which the guest's word on the host's wall clock narrows that down; 0 without one.
    uint64_t earliest = 0;
    uint64_t latest = 0;

    [[nodiscard]] bool has_wall_time() const { return latest != 0; }
};

// How the hypervisor derived one vCPU's TSC, as seen at host time `seen`.
struct TscOffset {
    uint64_t seen = 0;
    uint64_t cpu = 0;
    int64_t offset = 0;
    uint64_t ratio = 1;
    uint64_t fraction_bits = 0;
    uint64_t guessed = 0;  // not 0: this holds only for a native counter; the hypervisor may be emulating one instead

    [[nodiscard]] uint64_t guest_time(uint64_t host) const {
        return static_cast<uint64_t>(static_cast<__uint128_t>(host) * ratio >> fraction_bits) + offset;
    }
    [[nodiscard]] bool same_rule(const TscOffset& other) const {
        return offset == other.offset && ratio == other.ratio && fraction_bits == other.fraction_bits;
    }
};

struct ClockLog {
    std::vector<Probe> probes;
    std::vector<TscOffset> offsets;
    std::vector<uint64_t> pauses;  // host times
};

// Times on one clock, such as the guest's that a map has to cover.
struct Span {
    uint64_t first = 0;
    uint64_t last = 0;
};

struct ClockFit {
    std::vector<std::vector<Knot>> cpus;
    uint64_t error = 0;  // in host units
    size_t jumps = 0;    // places where the guest's clock stood still or leapt
    // Host times between two probes, in order, where the error may not hold: around each jump, for instance.
    std::vector<Span> unbounded;
};

}  // namespace vtrace::daemon
