#include "common/ftrace/trace_clock.h"

#include <ctime>

namespace vtrace::ftrace {

uint64_t now([[maybe_unused]] TraceClock clock) {
#if defined(__x86_64__) || defined(__i386__)
    if (clock == TraceClock::tsc) {
        // Unfenced, the counter may be read ahead of the instructions that it is meant to time.
        __builtin_ia32_lfence();
        const uint64_t cycles = __builtin_ia32_rdtsc();
        __builtin_ia32_lfence();
        return cycles;
    }
#endif
    timespec time{};
    ::clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

Pairing pair_with_nanoseconds(TraceClock clock) {
    return pair_clocks(clock, [] { return now(TraceClock::mono_raw); });
}

}  // namespace vtrace::ftrace
