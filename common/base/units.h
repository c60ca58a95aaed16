// Sizes and durations as people type and read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace vtrace {

constexpr uint64_t KiB = 1024;
constexpr uint64_t MiB = 1024 * KiB;
constexpr uint64_t GiB = 1024 * MiB;

// "8M", "1.5 GiB", "512kb", "4096B": units are powers of 1024. A bare number is ambiguous and refused, except 0.
uint64_t parse_size(std::string_view text);

// "500ms", "5 s", "2min", "1h30m". A bare number counts seconds.
std::chrono::nanoseconds parse_duration(std::string_view text);

std::string format_size(uint64_t bytes);

// Three significant digits, with the unit that fits: "38.2 ms".
std::string format_duration(std::chrono::nanoseconds duration);

}  // namespace vtrace
