// Reading one CPU's ring buffer. Reads consume, and never block.
#pragma once

#include <chrono>
#include <vector>

#include "common/base/file.h"
#include "common/base/process.h"
#include "common/format/page.h"

namespace vtrace::ftrace {

// How often part-filled pages are collected: a quiet CPU's events must be on the host's disk within a second.
constexpr std::chrono::milliseconds flush_interval{400};

class Ring {
public:
    Ring(const fs::path& buffer_directory, uint32_t cpu, uint32_t page_size);

    [[nodiscard]] uint32_t cpu() const { return cpu_; }

    // What to poll to learn that the ring is filling up, and what the answer means. The descriptor is -1 while
    // polling would only spin: for a CPU that has never been online, and before Linux 6.1, where a ring is readable
    // with a single event in it. Such a ring is looked at again after `rest`.
    static constexpr std::chrono::milliseconds rest{10};
    [[nodiscard]] pollfd watch() const { return {absent_ || resting_ ? -1 : pipe_.get(), POLLIN, 0}; }
    [[nodiscard]] bool resting() const { return resting_; }
    bool is_filling(short revents);

    // Moves full pages into an empty pipe, and returns how many bytes.
    size_t splice_full_pages(const Pipe& into);

    // Takes the next page even if it is still being filled; false if the ring is empty.
    bool read_page(char* page);

    // Appends what splicing has left in the ring, and returns how many bytes.
    size_t read_rest(std::string& pages);

    // Events lost since the buffer was set up. Cheap unless the ring may have overflowed since the last call.
    uint64_t lost_events();

private:
    size_t outcome(ssize_t result);

    fs::path directory_;
    uint32_t cpu_;
    uint32_t page_size_;
    Fd pipe_;
    bool absent_ = false;
    bool resting_ = false;
    bool woken_ = false;
    bool may_have_lost_ = true;
    uint64_t lost_ = 0;
};

// One for each possible CPU, in order, so that CPUs plugged in later are covered.
std::vector<Ring> open_rings(const fs::path& buffer_directory, uint32_t page_size);

// From the text of events/header_page.
PageGeometry page_geometry(std::string_view header_page);

}  // namespace vtrace::ftrace
