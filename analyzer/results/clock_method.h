// How a machine's clock was lined up with the session's, in words and as JSON.
#pragma once

#include <nlohmann/json.hpp>

#include "analyzer/results/wording.h"
#include "common/format/manifest.h"

namespace vtrace {

inline std::string clock_method_phrase(const Manifest::Clock& clock) {
    if (clock.method == "wall-clock") return "wall-clock (coarse)";
    return clock.error_ns > 0 ? clock.method + " +-" + duration(clock.error_ns) : clock.method;
}

inline nlohmann::ordered_json clock_method_json(const Manifest::Clock& clock) {
    nlohmann::ordered_json out{{"method", clock.method}, {"error_ns", nullptr}};
    if (clock.error_ns >= 0) out["error_ns"] = clock.error_ns;
    if (!clock.unbounded.empty()) out["unbounded_ns"] = clock.unbounded;
    return out;
}

}  // namespace vtrace
