#pragma once

#include <cstdint>
#include <random>

namespace vtrace {

// Never 0, which stands for none, and never negative for a reader that takes it as signed.
inline uint64_t random_id() {
    std::random_device device;
    return std::uniform_int_distribution<uint64_t>{1, INT64_MAX}(device);
}

}  // namespace vtrace
