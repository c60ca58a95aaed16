#include "common/format/time_shift.h"

#include <algorithm>
#include <cmath>

namespace vtrace::tracedat {
namespace {

ShiftSample sample_at(Knot knot) { return {knot.guest, static_cast<int64_t>(knot.host - knot.guest)}; }

}  // namespace

std::vector<ShiftSample> shift_samples(std::span<const Knot> knots) {
    // The reader multiplies a gap's length by its change of offset in 64 signed bits; n steps cut that by n squared.
    constexpr long double largest_product = 0x1p62L;
    constexpr long double most_steps = 1 << 20;

    Knot from = knots.front();
    std::vector<ShiftSample> samples{sample_at(from)};
    if (from.guest > 0) samples.insert(samples.begin(), {from.guest - 1, samples[0].offset});
    for (Knot to : knots.subspan(1)) {
        if (to.guest <= from.guest) continue;
        to.host = std::max(to.host, from.host);
        const uint64_t run = to.guest - from.guest;
        const uint64_t rise = to.host - from.host;
        const long double product = static_cast<long double>(run) * (rise > run ? rise - run : run - rise);
        const auto steps = std::min(
            run, static_cast<uint64_t>(std::clamp(std::ceil(std::sqrt(product / largest_product)), 1.0L, most_steps)));
        for (uint64_t step = 1; step <= steps; ++step) {
            const auto along = static_cast<uint64_t>(static_cast<__uint128_t>(run) * step / steps);
            const auto up = static_cast<uint64_t>((static_cast<__uint128_t>(rise) * along + run / 2) / run);
            samples.push_back(sample_at({from.guest + along, from.host + up}));
        }
        from = to;
    }
    // The reader continues the outermost slopes without limit, so both are made flat.
    samples.push_back({from.guest + 1, samples.back().offset});
    return samples;
}

}  // namespace vtrace::tracedat
