// A CPU's counts of events, from the text of its ring buffer's `stats` file.
#pragma once

#include "common/base/text.h"

namespace vtrace {

struct RingStats {
    uint64_t recorded = 0;     // read from the ring buffer, or still in it
    uint64_t overwritten = 0;  // the kernel marks the next page that is read
    uint64_t dropped = 0;      // for lack of room; nothing marks these

    // Lines that hold no count are passed over.
    RingStats& add(std::string_view lines) {
        for (const std::string_view line : split(lines, "\n")) {
            const std::string_view key = line.substr(0, line.find(':'));
            const uint64_t number = to_number<uint64_t>(trim(line.substr(line.find(':') + 1))).value_or(0);
            if (key == "entries" || key == "read events") recorded += number;
            if (key == "overrun") overwritten += number;
            if (key == "commit overrun" || key == "dropped events") dropped += number;
        }
        return *this;
    }

    [[nodiscard]] uint64_t lost() const { return overwritten + dropped; }
};

}  // namespace vtrace
