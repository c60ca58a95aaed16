// Where some fields of an event lie, from the text of its format. Only for the events of the kernel that the program
// runs on, which it trusts.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace vtrace {

struct EventLayout {
    int id = -1;                  // which no event has
    std::vector<size_t> offsets;  // in the order in which the fields were asked for
};

// Nothing if a field is missing, or has no fixed place.
std::optional<EventLayout> find_layout(std::string_view format, std::initializer_list<std::string_view> fields);

}  // namespace vtrace
