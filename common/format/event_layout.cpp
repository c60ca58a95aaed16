#include "common/format/event_layout.h"

#include "common/base/text.h"

namespace vtrace {
namespace {

std::optional<size_t> number_after(std::string_view text, std::string_view label) {
    const size_t at = text.find(label);
    if (at == std::string_view::npos) return std::nullopt;
    text.remove_prefix(at + label.size());
    return to_number<size_t>(text.substr(0, text.find_first_of(";\n")));
}

// A field's line reads "field:char prev_comm[16];  offset:8;  size:16;  signed:0;".
std::optional<size_t> offset_of(std::string_view format, std::string_view field) {
    for (const std::string_view line : split(format, "\n")) {
        const std::string_view declaration = line.substr(0, line.find_first_of("[;"));
        if (trim(line).starts_with("field:") && declaration.substr(declaration.rfind(' ') + 1) == field)
            return number_after(line, "offset:");
    }
    return std::nullopt;
}

}  // namespace

std::optional<EventLayout> find_layout(std::string_view format, std::initializer_list<std::string_view> fields) {
    const auto id = number_after(format, "\nID: ");
    if (!id) return std::nullopt;
    EventLayout layout{static_cast<int>(*id)};
    for (const std::string_view field : fields) {
        const auto offset = offset_of(format, field);
        if (!offset) return std::nullopt;
        layout.offsets.push_back(*offset);
    }
    return layout;
}

}  // namespace vtrace
