// The header of an ftrace ring-buffer page: a timestamp, then a kernel `long` with the length and loss flags.
#pragma once

#include <cstdint>

#include "common/base/bytes.h"

namespace vtrace {

// How one kernel lays out its pages.
struct PageGeometry {
    uint32_t page_size = 4096;
    uint32_t long_size = 8;
    std::endian order = std::endian::little;

    [[nodiscard]] uint32_t header_size() const { return 8 + long_size; }
};

struct PageHeader {
    static constexpr uint32_t length_mask = (1U << 27) - 1;
    static constexpr uint32_t lost_flag = 1U << 31;
    static constexpr uint32_t lost_count_flag = 1U << 30;

    uint64_t time = 0;
    uint32_t length = 0;             // bytes of events
    bool events_lost = false;        // just before this page
    bool lost_count_stored = false;  // as a `long` behind the events

    static PageHeader read(const char* page, const PageGeometry& geometry) {
        const auto commit = geometry.long_size == 8 ? static_cast<uint32_t>(load<uint64_t>(page + 8, geometry.order))
                                                    : load<uint32_t>(page + 8, geometry.order);
        const bool lost = (commit & lost_flag) != 0;
        return {load<uint64_t>(page, geometry.order), commit & length_mask, lost,
                lost && (commit & lost_count_flag) != 0};
    }

    // Stock readers give up on a CPU, or on the whole file, at a page that fails this.
    [[nodiscard]] bool fits(const PageGeometry& geometry) const {
        return geometry.header_size() + length + (lost_count_stored ? geometry.long_size : 0) <= geometry.page_size;
    }
};

}  // namespace vtrace
