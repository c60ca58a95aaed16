#include "agent/own_turns.h"

#include <algorithm>
#include <array>

#include "common/format/page_records.h"

namespace vtrace::agent {
namespace {

// In the fields that every event begins with.
constexpr size_t flags_offset = 2;
constexpr size_t pid_offset = 4;
constexpr uint8_t in_hard_irq_softirq_or_nmi = 0x58;
constexpr int32_t idle_task = 0;
// Not a lock's contention or a disk's request, for instance: without its end, that would seem to last for ever.
constexpr std::array<std::string_view, 4> routine_systems{"raw_syscalls", "syscalls", "kmem", "timer"};

int id_of(std::string_view event) { return load<uint16_t>(event.data(), std::endian::native); }

bool has_pid_at(std::string_view event, size_t offset, int32_t pid) {
    return offset + sizeof pid <= event.size() && load<int32_t>(&event[offset], std::endian::native) == pid;
}

}  // namespace

OwnTurns::OwnTurns(const std::vector<std::string>& formats, PageGeometry geometry, int32_t self)
    : geometry_{geometry}, self_{self} {
    for (const std::string& format : formats) {
        const std::string_view system = std::string_view{format}.substr(0, format.find('\n'));
        if (system != "sched") {
            if (std::ranges::count(routine_systems, system) > 0)
                routine_.insert(find_layout(format, {}).value_or(EventLayout{}).id);
        } else if (format.starts_with("sched\nname: sched_switch\n")) {
            switch_ = find_layout(format, {"prev_pid", "next_pid"}).value_or(EventLayout{});
        } else if (const auto layout = find_layout(format, {"pid"})) {
            subject_offsets_[layout->id] = layout->offsets[0];
        }
    }
}

bool OwnTurns::is_switch(std::string_view event, int32_t from, int32_t to) const {
    return id_of(event) == switch_.id && has_pid_at(event, switch_.offsets[0], from) &&
           has_pid_at(event, switch_.offsets[1], to);
}

// What an interrupt does while the agent runs is the guest's business, and so is the waking of another task.
bool OwnTurns::is_own(std::string_view event) const {
    if (const auto subject = subject_offsets_.find(id_of(event)); subject != subject_offsets_.end())
        return has_pid_at(event, subject->second, self_);
    return routine_.contains(id_of(event)) && has_pid_at(event, pid_offset, self_) &&
           (event[flags_offset] & in_hard_irq_softirq_or_nmi) == 0;
}

void OwnTurns::release_into(PageBuilder& builder, uint32_t cpu) {
    if (const auto held = held_.extract(cpu)) builder.add(held.mapped().time, held.mapped().event);
}

std::string OwnTurns::release(uint32_t cpu) {
    PageBuilder builder{geometry_};
    release_into(builder, cpu);
    return builder.take(true);
}

std::string OwnTurns::thin_out(uint32_t cpu, std::string_view pages) {
    PageBuilder builder{geometry_};
    std::vector<std::pair<uint64_t, std::string_view>> events;
    for (size_t at = 0; at < pages.size(); at += geometry_.page_size) {
        if (PageHeader::read(&pages[at], geometry_).events_lost) return release(cpu).append(pages);
        for (auto records = PageRecords::of(&pages[at], geometry_); records.next() == PageRecords::Found::event;) {
            if (records.event.size() > builder.largest_payload()) return release(cpu).append(pages);
            if (!is_own(records.event)) events.emplace_back(records.time, records.event);
        }
    }
    for (const auto& [time, event] : events) {
        if (is_switch(event, self_, idle_task) && held_.erase(cpu) > 0) continue;
        release_into(builder, cpu);
        if (is_switch(event, idle_task, self_)) {
            held_[cpu] = {time, std::string{event}};
        } else {
            builder.add(time, event);
        }
    }
    return builder.take(true);
}

}  // namespace vtrace::agent
