#include "common/ftrace/event_pattern.h"

#include <fnmatch.h>

#include <set>

#include "common/base/error.h"
#include "common/base/text.h"

namespace vtrace::ftrace {
namespace {

bool glob(std::string_view pattern, std::string_view name) {
    std::string text{pattern.empty() ? "*" : pattern};
    // trace-cmd also takes regular expressions, of which ".*" is the one that people type.
    for (size_t at = 0; (at = text.find(".*", at)) != std::string::npos;) text.erase(at, 1);
    return ::fnmatch(text.c_str(), std::string{name}.c_str(), FNM_CASEFOLD) == 0;
}

}  // namespace

bool event_matches(std::string_view pattern, std::string_view event) {
    const size_t colon = event.find(':');
    const std::string_view system = event.substr(0, colon);
    const std::string_view name = event.substr(colon + 1);
    if (const size_t at = pattern.find_first_of(":/"); at != std::string_view::npos) {
        return glob(pattern.substr(0, at), system) && glob(pattern.substr(at + 1), name);
    }
    return pattern == "all" || glob(pattern, system) || glob(pattern, name);
}

std::vector<std::string> split_patterns(const std::vector<std::string>& lists) {
    std::vector<std::string> patterns;
    for (const std::string& list : lists) {
        for (const std::string_view pattern : split(list, ", \t\r\n")) patterns.emplace_back(pattern);
    }
    return patterns;
}

std::vector<std::string> select_events(std::string_view available, const std::vector<std::string>& required,
                                       const std::vector<std::string>& optional) {
    const auto events = split(available, "\n");
    std::set<std::string_view> selected;
    const auto select = [&](const std::string& pattern) {
        bool found = false;
        for (const std::string_view event : events) {
            if (!event_matches(pattern, event)) continue;
            selected.insert(event);
            found = true;
        }
        return found;
    };
    for (const std::string& pattern : required) {
        if (!select(pattern)) throw Error{Errc::no_such_event, "No event matches '" + pattern + "'."};
    }
    for (const std::string& pattern : optional) select(pattern);
    return {selected.begin(), selected.end()};
}

}  // namespace vtrace::ftrace
