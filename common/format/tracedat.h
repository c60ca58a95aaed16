// Numbers of the trace.dat container, shared by its writer and its reader.
#pragma once

#include <cstdint>
#include <string_view>

namespace vtrace::tracedat {

constexpr std::string_view magic{"\x17\x08\x44tracing", 10};

enum class Section : uint16_t {
    options = 0,
    cpu_data = 3,
    strings = 15,
    header_info = 16,
    ftrace_events = 17,
    event_formats = 18,
    kallsyms = 19,
    printk = 20,
    cmdlines = 21,
};

// Options 16 to 21 point at the sections of the same number.
enum class Option : uint16_t {
    done = 0,
    date = 1,
    cpu_stat = 2,
    buffer = 3,
    trace_clock = 4,
    uname = 5,
    offset = 7,
    cpu_count = 8,
    version = 9,
    trace_id = 11,
    time_shift = 12,
    guest = 13,
    tsc2nsec = 14,
};

// Where one CPU's pages lie in the file.
struct Extent {
    uint32_t cpu = 0;
    uint64_t offset = 0;
    uint64_t size = 0;
};

// The TSC2NSEC option: cycles to nanoseconds, with exactly the stock reader's arithmetic.
struct TscScale {
    uint32_t mult = 0;
    uint32_t shift = 0;

    // The finest scale that the stock reader can apply: mult below 2^31, shift at most 32.
    static constexpr TscScale from_khz(uint64_t khz) {
        for (uint32_t shift = 32;; --shift) {
            const uint64_t mult = ((uint64_t{1'000'000} << shift) + khz / 2) / khz;
            if (mult < uint64_t{1} << 31) return {static_cast<uint32_t>(mult), shift};
        }
    }

    [[nodiscard]] constexpr uint64_t to_ns(uint64_t cycles) const {
        return (((cycles & 0xffffffff) * mult) >> shift) + (((cycles >> 32) * mult) << (32 - shift));
    }
};

}  // namespace vtrace::tracedat
