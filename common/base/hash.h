#pragma once

#include <cstdint>
#include <string_view>

namespace vtrace {

// FNV-1a: the same on every machine and in every release, so it may be stored and sent. Not for secrets.
constexpr uint64_t hash_of(std::string_view bytes) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
    return hash;
}

}  // namespace vtrace
