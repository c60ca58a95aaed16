// Events as trace-cmd's users spell them: sched, sched:sched_switch, sched/sched_switch, sched_switch, sched*, all.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vtrace::ftrace {

// `event` is "system:name". Case does not matter.
bool event_matches(std::string_view pattern, std::string_view event);

// Splits lists at commas and blanks.
std::vector<std::string> split_patterns(const std::vector<std::string>& lists);

// Those of `available` (lines of "system:name") that match. Throws Errc::no_such_event for a required pattern that
// matches nothing.
std::vector<std::string> select_events(std::string_view available, const std::vector<std::string>& required,
                                       const std::vector<std::string>& optional = {});

}  // namespace vtrace::ftrace
