// A guest's clock as a function of the host's, and its translation into the TIME_SHIFT option.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace vtrace {

// One instant on both clocks. A map is a list of these, joined by straight lines; a jump is two knots one tick apart.
struct Knot {
    uint64_t guest = 0;
    uint64_t host = 0;

    bool operator==(const Knot&) const = default;
};

namespace tracedat {

struct ShiftSample {
    uint64_t time = 0;   // on the guest's clock
    int64_t offset = 0;  // host minus guest
};

// Samples with which the stock reader's interpolation follows `knots` (at least one, in guest order) without
// overflowing, and never runs backwards. Outside the knots the offset stays as it is at the nearest one.
std::vector<ShiftSample> shift_samples(std::span<const Knot> knots);

}  // namespace tracedat
}  // namespace vtrace
