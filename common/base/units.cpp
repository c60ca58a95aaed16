#include "common/base/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "common/base/error.h"
#include "common/base/text.h"

namespace vtrace {
namespace {

struct Unit {
    std::string_view spellings;
    double factor;
};

constexpr std::array size_units{
    Unit{"b byte bytes", 1}, Unit{"k kb kib", KiB},        Unit{"m mb mib", MiB},
    Unit{"g gb gib", GiB},   Unit{"t tb tib", 1024 * GiB},
};
constexpr std::array time_units{
    Unit{"ns nsec", 1},
    Unit{"us usec µs μs", 1e3},
    Unit{"ms msec", 1e6},
    Unit{"s sec secs second seconds", 1e9},
    Unit{"m min mins minute minutes", 60e9},
    Unit{"h hr hrs hour hours", 3600e9},
    Unit{"d day days", 86400e9},
};

// Sums terms such as "1h 30m". `bare` is the factor of a lone number.
std::optional<double> parse_quantity(std::string_view text, std::span<const Unit> units, std::optional<double> bare) {
    text = trim(text);
    std::optional<double> total;
    while (!text.empty()) {
        double number = 0;
        const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
        if (error != std::errc{} || !std::isfinite(number) || std::signbit(number)) return std::nullopt;
        text.remove_prefix(end - text.begin());
        const size_t length = std::min(text.find_first_of("0123456789"), text.size());
        std::string word{trim(text.substr(0, length))};
        text.remove_prefix(length);
        std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });

        std::optional<double> factor;
        if (word.empty() && text.empty() && !total) factor = number == 0 ? 1 : bare;
        for (const Unit& unit : units) {
            if (std::ranges::count(split(unit.spellings, " "), word) > 0) factor = unit.factor;
        }
        if (!factor) return std::nullopt;
        total = total.value_or(0) + number * *factor;
    }
    return total && *total < 0x1p62 ? total : std::nullopt;
}

std::string three_digits(double value, std::string_view unit) {
    return fmt::format("{:.{}f} {}", value, std::abs(value) < 9.995 ? 2 : std::abs(value) < 99.95 ? 1 : 0, unit);
}

}  // namespace

uint64_t parse_size(std::string_view text) {
    if (const auto bytes = parse_quantity(text, size_units, std::nullopt)) return std::llround(*bytes);
    throw Error{Errc::invalid_argument, fmt::format("'{}' is not a size.", text),
                "Write a number and a unit, such as 512K, 8M or 1.5G."};
}

std::chrono::nanoseconds parse_duration(std::string_view text) {
    if (const auto ns = parse_quantity(text, time_units, 1e9)) return std::chrono::nanoseconds{std::llround(*ns)};
    throw Error{Errc::invalid_argument, fmt::format("'{}' is not a duration.", text),
                "Write a number and a unit, such as 500ms, 1.5s or 2min."};
}

std::string format_size(uint64_t bytes) {
    if (bytes < KiB) return fmt::format("{} B", bytes);
    auto value = static_cast<double>(bytes) / KiB;
    for (const char* unit : {"KiB", "MiB", "GiB"}) {
        if (value < 1024) return three_digits(value, unit);
        value /= 1024;
    }
    return three_digits(value, "TiB");
}

std::string format_duration(std::chrono::nanoseconds duration) {
    auto value = static_cast<double>(duration.count());
    if (std::abs(value) < 1000) return fmt::format("{} ns", duration.count());
    for (const char* unit : {"us", "ms"}) {
        value /= 1000;
        if (std::abs(value) < 999.5) return three_digits(value, unit);
    }
    return three_digits(value / 1000, "s");
}

}  // namespace vtrace
