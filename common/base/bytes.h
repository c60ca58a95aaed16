// Integers in binary formats, in either byte order.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstring>
#include <string>
#include <string_view>

namespace vtrace {

template <std::integral T>
constexpr T in_order(T value, std::endian order) {
    if (order == std::endian::native) return value;
    auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
    std::ranges::reverse(bytes);
    return std::bit_cast<T>(bytes);
}

// The caller has checked that sizeof(T) bytes are there.
template <std::integral T>
T load(const char* at, std::endian order = std::endian::little) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return in_order(value, order);
}

template <std::integral T>
void store(char* at, T value, std::endian order = std::endian::little) {
    value = in_order(value, order);
    std::memcpy(at, &value, sizeof value);
}

// Builds a byte string: Encoder{}.put<uint32_t>(7).c_string("name").bytes.
struct Encoder {
    std::endian order = std::endian::little;
    std::string bytes;

    template <std::integral T>
    Encoder& put(std::type_identity_t<T> value) {
        bytes.resize(bytes.size() + sizeof value);
        store<T>(bytes.data() + bytes.size() - sizeof value, value, order);
        return *this;
    }
    Encoder& raw(std::string_view more) {
        bytes += more;
        return *this;
    }
    Encoder& c_string(std::string_view text) { return raw(text.substr(0, text.find('\0'))).put<char>(0); }
};

}  // namespace vtrace
