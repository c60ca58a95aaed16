// Merges the CPUs of several traces by time. It holds a few pages for each CPU and nothing more.
#pragma once

#include "analyzer/events/trace.h"

namespace vtrace {

class EventMerge {
public:
    // Before the first event is read. An event's `machine` counts these calls from 0.
    void add_machine(std::vector<std::unique_ptr<Cursor>> cursors);

    // The next event in time, or null. Equal times go to the earlier trace, then the lower CPU, as in trace-cmd.
    const Event* next();
    // Whether the latest event, or one yet to come, is this machine's.
    [[nodiscard]] bool has_more(uint32_t machine) const { return open_sources_[machine] > 0; }
    [[nodiscard]] size_t machines() const { return open_sources_.size(); }

private:
    struct CpuSource {
        std::unique_ptr<Cursor> cursor;
        Event event;
    };
    struct Head {
        Time time;
        size_t source;

        bool operator<(const Head& other) const {
            return time != other.time ? time < other.time : source < other.source;
        }
    };

    void advance_first();

    std::vector<CpuSource> sources_;
    std::vector<size_t> open_sources_;  // by machine
    std::vector<Head> heap_;
    bool started_ = false;
};

}  // namespace vtrace
