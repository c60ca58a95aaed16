// The directory that holds the sessions.
#pragma once

#include <string>
#include <vector>

#include "common/base/file.h"

namespace vtrace::daemon {

// Creates it, readable by root and the group vtrace only, finishes interrupted removals, and lists its sessions.
std::vector<std::string> open_store(const fs::path& directory);

// The local time and a random part: 20261231-214500-3fa2.
std::string make_session_id();

// An interrupted removal leaves nothing that looks like a session.
void remove_session_directory(const fs::path& session);

}  // namespace vtrace::daemon
