// Unpacks and merges the next events on another thread, while the caller works on the last ones.
#pragma once

#include <future>

#include "analyzer/stream/event_merge.h"

namespace vtrace {

class ReadAhead {
public:
    // The merge goes on behind its latest event, which was this machine's.
    ReadAhead(EventMerge merge, uint32_t latest_machine);
    ReadAhead(const ReadAhead&) = delete;
    ReadAhead& operator=(const ReadAhead&) = delete;
    ~ReadAhead() = default;

    // As those of EventMerge.
    const Event* next() {
        if (at_ == stop_at_ && !pass_stop()) return nullptr;
        return &current_.events[at_++];
    }
    [[nodiscard]] bool has_more(uint32_t machine) const { return has_more_[machine] != 0; }

private:
    // A machine has no event from this index on.
    struct End {
        size_t index;
        uint32_t machine;
    };
    struct Batch {
        std::vector<Event> events;
        std::vector<char> data;
        std::vector<End> ends;  // the last first
        bool is_last = false;
    };

    bool pass_stop();
    Batch fill(Batch batch);

    std::vector<char> has_more_;  // by machine
    Batch current_;
    size_t at_ = 0;
    size_t stop_at_ = 0;  // the next end of a machine or of the batch

    // The other thread's, in cache lines of their own.
    alignas(128) EventMerge merge_;
    uint32_t latest_machine_;

    std::future<Batch> next_;
};

}  // namespace vtrace
