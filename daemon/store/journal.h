// A session's own facts, in `.journal`: JSON lines, of which the last whole one counts. It outlives sealing, so that
// a damaged session.json can be written again.
#pragma once

#include <string>
#include <vector>

#include "common/base/file.h"

namespace vtrace::daemon {

struct Journal {
    std::string origin = "manual";
    std::vector<std::string> guests;
    std::vector<std::string> events;
    std::string filter;
    int64_t started_usec = 0;
    int64_t ended_usec = 0;
    std::string ended_by;
    uint64_t keep_ns = 0;     // the length of a flight recorder's window
    uint64_t window_end = 0;  // the host time that it is counted back from
    std::string manifest;     // the text of session.json, once every trace file is complete

    void fields(auto&& visit) {
        visit("origin", origin);
        visit("guests", guests);
        visit("events", events);
        visit("filter", filter);
        visit("started_usec", started_usec);
        visit("ended_usec", ended_usec);
        visit("ended_by", ended_by);
        visit("keep_ns", keep_ns);
        visit("window_end", window_end);
        visit("manifest", manifest);
    }
};

Journal read_journal(const fs::path& session);
void append_journal(const fs::path& session, const Journal& journal);

}  // namespace vtrace::daemon
