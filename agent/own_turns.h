// Leaves the agent's own work out of a quiet CPU's pages.
//
// To lose little in a crash, the agent has to run twice a second, which would fill the trace of an idle guest. A turn
// that takes the CPU from its idle task and gives it straight back has delayed nobody, so it goes. If anything else
// happens on that CPU meanwhile, the switches stay, and the agent's time is charged to the agent.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "common/format/event_layout.h"
#include "common/format/page_builder.h"

namespace vtrace::agent {

class OwnTurns {
public:
    // `formats` are those of the recorded events, each as Metadata::format has it. `self` is the agent's thread.
    OwnTurns(const std::vector<std::string>& formats, PageGeometry geometry, int32_t self);

    // What is to be sent of this CPU's next pages. The switch that began the present turn is held back.
    std::string thin_out(uint32_t cpu, std::string_view pages);
    // A page with that switch, or nothing. It has to go ahead of pages that are sent as they are.
    std::string release(uint32_t cpu);

private:
    struct Held {
        uint64_t time = 0;
        std::string event;
    };

    [[nodiscard]] bool is_own(std::string_view event) const;
    [[nodiscard]] bool is_switch(std::string_view event, int32_t from, int32_t to) const;
    void release_into(PageBuilder& builder, uint32_t cpu);

    PageGeometry geometry_;
    int32_t self_;
    EventLayout switch_;
    std::map<int, size_t> subject_offsets_;  // of the scheduler's events that are about a task, by their id
    std::set<int> routine_;                  // the ids of the other events that the agent causes in every turn
    std::map<uint32_t, Held> held_;          // by CPU
};

}  // namespace vtrace::agent
