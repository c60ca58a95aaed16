// The two trace clocks that user space can read too, which is what lets them be compared between machines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace vtrace::ftrace {

enum class TraceClock { mono_raw, tsc };

constexpr std::string_view name_of(TraceClock clock) { return clock == TraceClock::tsc ? "x86-tsc" : "mono_raw"; }

constexpr TraceClock clock_named(std::string_view name) {
    return name == name_of(TraceClock::tsc) ? TraceClock::tsc : TraceClock::mono_raw;
}

#if defined(__x86_64__) || defined(__i386__)
constexpr bool has_tsc = true;
#else
constexpr bool has_tsc = false;
#endif

uint64_t now(TraceClock clock);

// A reading of some other clock, and the time on ours at which it was taken, give or take `error`.
struct Pairing {
    uint64_t ours = 0;
    uint64_t other = 0;
    uint64_t error = UINT64_MAX;
};

// The tightest of many readings.
Pairing pair_clocks(TraceClock clock, auto read_other) {
    Pairing best;
    for (int attempt = 0; attempt < 100; ++attempt) {
        const uint64_t before = now(clock);
        const uint64_t other = read_other();
        const uint64_t half = (now(clock) - before + 1) / 2;
        if (half < best.error) best = {before + half, other, half};
    }
    return best;
}

// Pairs `clock` with mono_raw. Two of these give the clock's rate.
Pairing pair_with_nanoseconds(TraceClock clock);

}  // namespace vtrace::ftrace
