// In a Xen guest, a channel is an extra console whose name is known only to xenstore.
#pragma once

#include <optional>
#include <string_view>

#include "common/base/file.h"

namespace vtrace::agent {

// The /dev/hvcN of the channel with this name. Nothing if there is none, or no Xen.
std::optional<fs::path> find_xen_console(std::string_view name);

// A console is a terminal, which would otherwise echo and edit the bytes.
void make_raw(const Fd& console);

}  // namespace vtrace::agent
