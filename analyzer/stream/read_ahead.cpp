#include "analyzer/stream/read_ahead.h"

#include <utility>

namespace vtrace {
namespace {

// Enough to be worth a thread, and few enough to stay in the processors' caches.
constexpr size_t batch_events = 16384;
constexpr size_t bytes_per_event = 80;

}  // namespace

ReadAhead::ReadAhead(EventMerge merge, uint32_t latest_machine)
    : merge_{std::move(merge)}, latest_machine_{latest_machine} {
    for (uint32_t machine = 0; machine < merge_.machines(); ++machine)
        has_more_.push_back(merge_.has_more(machine) ? 1 : 0);
    next_ = std::async(std::launch::deferred, &ReadAhead::fill, this, Batch{});
}

// False behind the last event.
bool ReadAhead::pass_stop() {
    if (at_ == current_.events.size() && !current_.is_last) {
        Batch spent = std::exchange(current_, next_.get());
        at_ = 0;
        // Where no thread can be had, as in the daemon's sandbox, get() does the work.
        if (!current_.is_last) next_ = std::async(&ReadAhead::fill, this, std::move(spent));
    }
    std::vector<End>& ends = current_.ends;
    for (; !ends.empty() && ends.back().index == at_; ends.pop_back()) has_more_[ends.back().machine] = 0;
    stop_at_ = ends.empty() ? current_.events.size() : ends.back().index;
    return at_ < current_.events.size();
}

ReadAhead::Batch ReadAhead::fill(Batch batch) {
    constexpr size_t room = batch_events * bytes_per_event;
    batch.events.clear();
    batch.events.reserve(batch_events);
    if (batch.data.size() < room) batch.data.resize(room);
    size_t used = 0;
    while (batch.events.size() < batch_events && used < room) {
        const Event* event = merge_.next();
        if (!merge_.has_more(latest_machine_)) batch.ends.push_back({batch.events.size(), latest_machine_});
        batch.is_last = event == nullptr;
        if (batch.is_last) break;
        latest_machine_ = event->machine;
        if (used + event->data.size() > batch.data.size()) batch.data.resize(used + event->data.size());
        used += event->data.copy(batch.data.data() + used, event->data.size());
        batch.events.push_back(*event);
    }
    for (const char* data = batch.data.data(); Event & event : batch.events) {
        event.data = {data, event.data.size()};
        data += event.data.size();
    }
    std::ranges::reverse(batch.ends);
    return batch;
}

}  // namespace vtrace
