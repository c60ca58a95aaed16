// Whether each guest's times can be trusted.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "analyzer/analyses/clock/sync_check.h"
#include "analyzer/engine/analysis.h"
#include "analyzer/results/clock_method.h"
#include "analyzer/results/wording.h"

namespace vtrace {
namespace {

using Verdict = SyncResult::Verdict;

std::string verdict_name(Verdict verdict) {
    constexpr std::array names{"good", "approximate", "failed", "unverified", "missing"};
    return names[static_cast<size_t>(verdict)];
}

// "-28.1 us to +31.0 us", or empty if no shift passes.
std::string passing_shifts(const SyncResult& result) {
    if (!result.feasible) return "";
    const auto end = [](Time shift) {
        return fmt::format("{}{}{}", std::abs(shift) == SyncCheck::reach ? "beyond " : "", shift > 0 ? "+" : "",
                           duration(shift));
    };
    return end(result.feasible->low) + " to " + end(result.feasible->high);
}

std::string verdict_sentence(const SyncResult& result) {
    const std::string misplaced =
        fmt::format("{} of {} fall where their vCPU was not running, by up to {}, the first at {}", result.misplaced,
                    counted(result.placed + result.misplaced, "event"), duration(result.worst),
                    format_time(result.first_misplaced));
    switch (result.verdict) {
        case Verdict::good:
            return fmt::format("{}'s clock sync passes: all {} that can be judged fall where their vCPU was running.",
                               result.guest, counted(result.placed, "event"));
        case Verdict::approximate:
            if (result.worst > result.clock.error_ns) {
                return fmt::format(
                    "{}'s clock sync is beyond its stated error of {}, though only where that is said not to hold: {}.",
                    result.guest, duration(result.clock.error_ns), misplaced);
            }
            return fmt::format("{}'s clock sync is only approximate, though within its stated error of {}: {}.",
                               result.guest, duration(result.clock.error_ns), misplaced);
        case Verdict::failed:
            return fmt::format(
                "{}'s clock sync FAILED: {}. {} Do not rely on its task names or event times.", result.guest, misplaced,
                result.feasible ? "A shift of " + passing_shifts(result) + " would pass."
                                : "No constant shift within " + duration(SyncCheck::reach) + " would pass.");
        case Verdict::unverified:
            if (result.unjudged == 0) {
                return fmt::format("{}'s clock sync is unverified: it has no events in this span.", result.guest);
            }
            return fmt::format("{}'s clock sync is unverified: no host events show when its vCPUs ran.", result.guest);
        case Verdict::missing: break;
    }
    return fmt::format("{} has NO clock sync: its times are not the host's, so its tasks are not named.", result.guest);
}

class ClockAnalysis : public Analysis {
public:
    ClockAnalysis(Pass& pass, const AnalysisOptions& options) : alone_{options.alone}, check_{pass} {}

    void finish(Results& results) override {
        guests_ = check_.finish();
        ResultTable table{"Clock sync",
                          {{"GUEST"},
                           {"METHOD"},
                           {"VERDICT"},
                           {"PLACED", Unit::number},
                           {"MISPLACED", Unit::number},
                           {"UNJUDGED", Unit::number},
                           {"SHIFTS THAT PASS"}}};
        for (const SyncResult& result : guests_) {
            const ClockVerdict& said = results.clocks[result.guest] = {
                verdict_name(result.verdict), passing_shifts(result), verdict_sentence(result)};
            table.rows.push_back({result.guest, clock_method_phrase(result.clock), said.verdict, result.placed,
                                  result.misplaced, result.unjudged, said.shifts});
            if (result.verdict == Verdict::good) continue;
            results.warnings.push_back(said.sentence);
            results.passed = false;
        }
        // The report has the verdicts in its table of machines.
        if (!alone_) return;
        results.tables.push_back(std::move(table));
        if (!guests_.empty()) return;
        results.notes.emplace_back("This session has no guest's trace, so there is no sync to check.");
        results.passed = false;
    }

    void add_json(Json& out) const override {
        Json& all = out["guests"] = Json::array();
        for (const SyncResult& result : guests_) {
            Json entry{{"name", result.guest}, {"verdict", verdict_name(result.verdict)}};
            entry.update(clock_method_json(result.clock));
            entry["placed"] = result.placed;
            entry["misplaced"] = result.misplaced;
            entry["unjudged"] = result.unjudged;
            entry["worst_ns"] = result.worst;
            entry["feasible_shift_ns"] =
                result.feasible ? Json::array({result.feasible->low, result.feasible->high}) : Json();
            all.push_back(std::move(entry));
        }
    }

private:
    bool alone_;
    SyncCheck check_;
    std::vector<SyncResult> guests_;
};

}  // namespace

AnalysisKind clock_analysis() {
    return {.make = make_analysis<ClockAnalysis>,
            .verb = "check",
            .summary = "Test the clock sync against cause and effect",
            .always_warns = true};
}

}  // namespace vtrace
