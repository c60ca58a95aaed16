// Makes a session from files that were recorded apart.
#pragma once

#include <functional>

#include "analyzer/merge/request.h"

namespace vtrace::merge {

struct Merged {
    Manifest manifest;
    std::vector<std::string> accounts;  // a sentence for each file that was moved in time
};

// Writes the session, or throws and leaves nothing. `warn` gets each note as soon as it is known.
Merged merge(const Request& request, const std::function<void(const std::string&)>& warn);

}  // namespace vtrace::merge
