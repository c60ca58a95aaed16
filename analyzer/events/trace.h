// What a kind of trace file must offer to join the event stream.
#pragma once

#include <deque>
#include <memory>

#include "analyzer/events/event.h"
#include "analyzer/events/task_names.h"

namespace vtrace {

// One CPU's events, oldest first.
class Cursor {
public:
    virtual ~Cursor() = default;

    // Sets all of `event` but its machine; false at the end. Damage is a Loss and a problem, never an exception.
    virtual bool next(Event& event) = 0;
};

// What a trace's times count.
enum class TimeBase { nanoseconds, unix_epoch, ticks };

class Trace {
public:
    virtual ~Trace() = default;

    // Each call starts again from the beginning. The cursors must not outlive the trace.
    virtual std::vector<std::unique_ptr<Cursor>> cursors() = 0;
    // The function, or the constant string, at an address in the traced kernel; empty if unknown.
    virtual std::string_view symbol_at(uint64_t /*address*/) { return {}; }
    virtual std::string_view string_at(uint64_t /*address*/) { return {}; }

    // Complete before the first event is read. Loss::type comes first.
    [[nodiscard]] const std::vector<const EventType*>& types() const { return types_; }
    [[nodiscard]] const EventType* find_type(std::string_view name) const;
    // From now on find_type() knows only these, by their index.
    void hide_types_except(std::vector<bool> shown) { shown_ = std::move(shown); }

    // Notes, once, a sentence about something that could not be read. Any thread may.
    void add_problem(std::string sentence);
    [[nodiscard]] const std::vector<std::string>& problems() const { return problems_; }

    TaskNames tasks;  // the event stream keeps these up to date
    uint32_t cpu_count = 0;
    TimeBase time_base = TimeBase::nanoseconds;
    bool may_read_ahead = false;  // its cursors touch nothing that changes, and so can run on another thread
    std::string uname;            // "Linux NODE RELEASE MACHINE", or empty

protected:
    const EventType& add_type(EventType type);

private:
    std::deque<EventType> owned_;
    std::vector<const EventType*> types_{&Loss::type};
    std::vector<bool> shown_;  // empty for all
    std::vector<std::string> problems_;
};

// Bits of sched_switch's prev_state. Higher ones only say that a runnable task was preempted.
namespace task_state {
constexpr int64_t sleeping = 0xff;
constexpr int64_t uninterruptible = 0x02;
constexpr int64_t stopped = 0x0c;  // by a signal or a debugger
constexpr int64_t exited = 0x30;
}  // namespace task_state

// sched_switch as one trace lays it out. `type` is null if the trace has no such event.
struct SchedSwitch {
    explicit SchedSwitch(const Trace* trace);

    const EventType* type = nullptr;
    Field prev_pid, prev_state, next_pid;
};

}  // namespace vtrace
