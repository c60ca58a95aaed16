// The one merged stream that feeds every analysis and export. It keeps the traces' task names up to date.
#pragma once

#include "analyzer/stream/event_merge.h"
#include "analyzer/stream/task_namer.h"

namespace vtrace {

class ReadAhead;

class EventStream {
public:
    // An event's `machine` is the index of its trace here. Entries may be null.
    explicit EventStream(const std::vector<Trace*>& traces);
    // Only some of one trace's cursors.
    EventStream(Trace& trace, std::vector<std::unique_ptr<Cursor>> cursors);
    EventStream(const EventStream&) = delete;
    EventStream& operator=(const EventStream&) = delete;
    ~EventStream();

    // As those of EventMerge.
    const Event* next();
    [[nodiscard]] bool has_more(uint32_t machine) const;
    // The task whose name the latest event changes, or `no_task`. It has its old name until the next event is read.
    [[nodiscard]] int32_t renamed_task() const { return renamed_task_; }

private:
    EventMerge merge_;
    std::unique_ptr<ReadAhead> ahead_;   // takes over the merge
    uint64_t until_ahead_ = UINT64_MAX;  // events
    std::vector<TaskNamer> namers_;      // by machine
    uint32_t latest_machine_ = 0;
    int32_t renamed_task_ = no_task;
};

}  // namespace vtrace
