// Splitting text, and keeping text from users and guests harmless wherever it goes.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vtrace {

std::string_view trim(std::string_view text);

// The non-empty pieces between any of the `separators`.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

// The whole of `text` as a number.
template <typename T>
std::optional<T> to_number(std::string_view text, int base = 10) {
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return value;
}

// Fit for JSON and D-Bus: invalid UTF-8, NUL and noncharacters become U+FFFD.
std::string valid_utf8(std::string_view text);

// Fit for one line of a terminal or log: invalid bytes, control characters and direction overrides become \xNN.
std::string printable(std::string_view text);

// Fit for pasting into a shell as an argument, in a command that a message suggests.
std::string shell_word(std::string_view text);

// Fit for a file name, and different for different names: unsafe bytes become %NN. Never holds '@' or a space.
std::string escape_file_name(std::string_view name);

}  // namespace vtrace
