#include "analyzer/events/trace.h"

#include <mutex>

namespace vtrace {

const EventType* Trace::find_type(std::string_view name) const {
    const auto found = std::ranges::find_if(
        types_, [&](const EventType* type) { return type->name == name && (shown_.empty() || shown_[type->index]); });
    return found == types_.end() ? nullptr : *found;
}

void Trace::add_problem(std::string sentence) {
    constexpr size_t most = 20;
    static std::mutex adding;
    const std::scoped_lock lock{adding};
    if (problems_.size() > most || std::ranges::count(problems_, sentence) > 0) return;
    problems_.push_back(problems_.size() < most ? std::move(sentence) : "There is further damage.");
}

const EventType& Trace::add_type(EventType type) {
    type.index = types_.size();
    types_.push_back(&owned_.emplace_back(std::move(type)));
    return owned_.back();
}

SchedSwitch::SchedSwitch(const Trace* trace) : type{trace ? trace->find_type("sched_switch") : nullptr} {
    // Text in a form that is not known gives the event, but not its fields.
    if (type && type->field("next_pid").size == 0) type = nullptr;
    if (!type) return;
    prev_pid = type->field("prev_pid");
    prev_state = type->field("prev_state");
    next_pid = type->field("next_pid");
}

}  // namespace vtrace
