#include "analyzer/merge/assignment.h"

#include <algorithm>

namespace vtrace::merge {
namespace {

struct Pairing {
    size_t cpu = 0;
    const Runner* runner = nullptr;
    uint64_t placed = 0;
    uint64_t misplaced = 0;
    double score = 0;  // the evidence of the windows that were hit, less one for each gap that was
};

Pairing try_pairing(size_t cpu, const std::vector<double>& times, const Runner& runner, double slack) {
    Pairing pairing{cpu, &runner};
    auto window = runner.windows.begin();
    for (auto time = times.begin(); time != times.end();) {
        window = std::ranges::lower_bound(window, runner.windows.end(), *time - slack, {}, &Window::end);
        const bool inside = *time >= window->begin - slack;
        const auto next = inside ? std::upper_bound(time + 1, times.end(), window->end + slack)
                                 : std::lower_bound(time + 1, times.end(), window->begin - slack);
        if (!window->blind || !inside) (inside ? pairing.placed : pairing.misplaced) += next - time;
        pairing.score += inside ? window->evidence : -1;
        time = next;
    }
    return pairing;
}

// The host's own numbering is believed unless the events speak clearly for another runner.
std::vector<Pairing> plausible_pairings(const Runners& candidates, size_t cpu, const std::vector<double>& times,
                                        double slack) {
    std::vector<Pairing> pairings;
    const Runners expected = numbered(candidates, cpu);
    for (const Runner* runner : expected) {
        const Pairing pairing = try_pairing(cpu, times, *runner, slack);
        if (pairing.placed > pairing.misplaced) pairings.push_back(pairing);
    }
    const auto convincing = [](const Pairing& each) {
        return each.misplaced == 0 && each.score >= convincing_evidence;
    };
    if (std::ranges::any_of(pairings, convincing)) return pairings;
    for (const Runner* runner : candidates) {
        if (std::ranges::count(expected, runner) > 0) continue;
        const Pairing pairing = try_pairing(cpu, times, *runner, slack);
        const bool unopposed = expected.empty() && runner->index == Runner::unknown && candidates.size() == 1;
        if (pairing.score >= convincing_evidence || (unopposed && pairing.placed > pairing.misplaced)) {
            pairings.push_back(pairing);
        }
    }
    return pairings;
}

}  // namespace

Runners numbered(const Runners& candidates, size_t cpu) {
    Runners found;
    std::ranges::copy_if(candidates, std::back_inserter(found),
                         [cpu](const Runner* runner) { return runner->index == static_cast<int32_t>(cpu); });
    return found;
}

Assignment assign_runners(const Runners& candidates, const Activity& activity, double slack) {
    std::vector<Pairing> pairings;
    for (size_t cpu = 0; cpu < activity.size(); ++cpu) {
        std::ranges::copy(plausible_pairings(candidates, cpu, activity[cpu], slack), std::back_inserter(pairings));
    }
    std::ranges::stable_sort(pairings, std::greater{}, &Pairing::score);

    Assignment result{Runners(activity.size())};
    Runners left = candidates;
    const auto take = [&](const Pairing& pairing) {
        result.runners[pairing.cpu] = pairing.runner;
        result.placed += pairing.placed;
        result.misplaced += pairing.misplaced;
        std::erase_if(left, [&](const Runner* runner) {
            return runner == pairing.runner || runner->domain != pairing.runner->domain;
        });
    };
    for (const Pairing& pairing : pairings) {
        if (!result.runners[pairing.cpu] && std::ranges::count(left, pairing.runner) > 0) take(pairing);
    }

    // Where the host shows a single VM, its numbering settles the CPUs that were idle or are badly placed.
    const bool single_vm = std::ranges::all_of(left, [&](const Runner* runner) {
        return runner->domain != Runner::unknown ? runner->domain == left.front()->domain
                                                 : numbered(candidates, runner->index).size() == 1;
    });
    for (size_t cpu = 0; cpu < activity.size() && !candidates.empty(); ++cpu) {
        if (result.runners[cpu]) continue;
        if (const Runners expected = numbered(left, cpu); single_vm && expected.size() == 1) {
            take(try_pairing(cpu, activity[cpu], *expected.front(), slack));
        } else {
            const std::vector<Window>& windows = candidates.front()->windows;
            const Runner absent{.windows = {windows.front(), windows.back()}};
            result.misplaced += try_pairing(cpu, activity[cpu], absent, slack).misplaced;
        }
    }
    for (size_t cpu = 0; cpu < activity.size(); ++cpu) {
        if (!result.runners[cpu] && !activity[cpu].empty()) result.unmatched.push_back(cpu);
    }
    return result;
}

}  // namespace vtrace::merge
