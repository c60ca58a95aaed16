#include "analyzer/stream/event_stream.h"

#include <utility>

#include "analyzer/stream/read_ahead.h"

namespace vtrace {
namespace {

// So few are not worth a thread, nor the copying.
constexpr uint64_t few_events = 100'000;

}  // namespace

EventStream::EventStream(const std::vector<Trace*>& traces) {
    for (Trace* trace : traces) {
        namers_.emplace_back(trace);
        merge_.add_machine(trace ? trace->cursors() : std::vector<std::unique_ptr<Cursor>>{});
    }
    if (std::ranges::all_of(traces, [](const Trace* trace) { return !trace || trace->may_read_ahead; }))
        until_ahead_ = few_events;
}

EventStream::EventStream(Trace& trace, std::vector<std::unique_ptr<Cursor>> cursors) {
    namers_.emplace_back(&trace);
    merge_.add_machine(std::move(cursors));
}

EventStream::~EventStream() = default;

bool EventStream::has_more(uint32_t machine) const {
    return ahead_ ? ahead_->has_more(machine) : merge_.has_more(machine);
}

const Event* EventStream::next() {
    if (std::exchange(renamed_task_, no_task) != no_task) namers_[latest_machine_].finish_rename();
    if (until_ahead_-- == 0) ahead_ = std::make_unique<ReadAhead>(std::move(merge_), latest_machine_);
    const Event* event = ahead_ ? ahead_->next() : merge_.next();
    if (!event) return nullptr;
    latest_machine_ = event->machine;
    renamed_task_ = namers_[latest_machine_].feed(*event);
    return event;
}

}  // namespace vtrace
