#include "analyzer/stream/event_merge.h"

#include <utility>

namespace vtrace {

void EventMerge::add_machine(std::vector<std::unique_ptr<Cursor>> cursors) {
    const auto machine = static_cast<uint32_t>(machines());
    const size_t first = sources_.size();
    Time start = end_of_time;
    for (auto& cursor : cursors) {
        Event event{.machine = machine};
        if (!cursor->next(event)) continue;
        start = std::min(start, event.time == Loss::from_the_start ? Loss::of(event).until : event.time);
        sources_.push_back({std::move(cursor), event});
    }
    // With nothing but losses, there is no time at which to put them.
    if (start == end_of_time) sources_.resize(first);
    open_sources_.push_back(sources_.size() - first);
    for (size_t index = first; index < sources_.size(); ++index) {
        Time& time = sources_[index].event.time;
        time = std::max(time, start);
        heap_.push_back({time, index});
    }
}

void EventMerge::advance_first() {
    Head moved = heap_.front();
    if (CpuSource& source = sources_[moved.source]; source.cursor->next(source.event)) {
        moved.time = source.event.time;
    } else {
        source.cursor.reset();
        --open_sources_[source.event.machine];
        moved = heap_.back();
        heap_.pop_back();
        if (heap_.empty()) return;
    }
    // One sift in place of a pop and a push: the same CPU often stays in front.
    size_t at = 0;
    for (size_t child = 1; child < heap_.size(); child = 2 * at + 1) {
        if (child + 1 < heap_.size() && heap_[child + 1] < heap_[child]) ++child;
        if (moved < heap_[child]) break;
        heap_[at] = heap_[child];
        at = child;
    }
    heap_[at] = moved;
}

const Event* EventMerge::next() {
    if (!std::exchange(started_, true)) {
        std::sort(heap_.begin(), heap_.end());
    } else if (!heap_.empty()) {
        advance_first();
    }
    return heap_.empty() ? nullptr : &sources_[heap_.front().source].event;
}

}  // namespace vtrace
