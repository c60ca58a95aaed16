#include "analyzer/merge/search.h"

#include <algorithm>

namespace vtrace::merge {
namespace {

// Below this width, splitting at every short exit would only crumble one answer into thousands.
constexpr double narrow_width = 50'000;
constexpr size_t fit_limit = 200'000;

struct Branch {
    Fit fit;
    // The events from `left` up to `right` are done.
    size_t left = 0;
    size_t right = 0;
    // Each window counts once. These are the earliest and latest that have.
    const Window* first_hit = nullptr;
    const Window* last_hit = nullptr;
};

void keep(std::vector<Fit>& list, double& best, Fit&& fit) {
    constexpr double far_less = 0.25;
    best = std::max(best, fit.evidence);
    if (fit.evidence < best * far_less) return;
    if (list.size() == list.capacity()) {
        std::erase_if(list, [&](const Fit& each) { return each.evidence < best * far_less; });
        list.reserve(2 * list.size());
    }
    list.push_back(std::move(fit));
}

void credit(Branch& branch, double time, std::span<const Window> windows) {
    const Window& best = *std::ranges::max_element(windows, {}, &Window::evidence);
    if (best.blind) return;
    Fit& fit = branch.fit;
    if (!branch.first_hit) {
        fit.seen = {time, time};
    } else if (&best >= branch.first_hit && &best <= branch.last_hit) {
        return;
    }
    fit.evidence += best.evidence;
    fit.seen = {std::min(fit.seen.low, time), std::max(fit.seen.high, time)};
    branch.first_hit = branch.first_hit ? std::min(branch.first_hit, &windows.front()) : &windows.front();
    branch.last_hit = branch.last_hit ? std::max(branch.last_hit, &windows.back()) : &windows.back();
}

// Applies the nearest event that is not done. What lands beyond the first window goes to `alternatives`.
bool step(Branch& branch, std::span<const double> times, double slack, std::vector<Branch>& alternatives) {
    const double middle = times[times.size() / 2];
    const bool forward = branch.left == 0 || (branch.right < times.size() &&
                                              times[branch.right] - middle <= middle - times[branch.left - 1]);
    const double time = times[forward ? branch.right : branch.left - 1];
    Region& region = branch.fit.region;
    const Range image = region.image(time);

    const std::vector<Window>& windows = branch.fit.runner->windows;
    const auto first = std::ranges::lower_bound(windows, image.low - slack, {}, &Window::end);
    const auto in_reach = [&](auto window) { return window != windows.end() && window->begin - slack <= image.high; };
    if (!in_reach(first)) return false;
    const double negligible_gap = 2 * slack + 1 + (image.width() < narrow_width ? image.width() / 4 : 0);
    auto last = first;
    while (in_reach(last + 1) && last[1].begin - last->end <= negligible_gap &&
           (last[1].blind == last->blind || image.width() < narrow_width)) {
        ++last;
    }
    const Range target{first->begin - slack, last->end + slack};
    if (in_reach(last + 1) && image.high > target.high + 1) {
        alternatives.push_back(branch);
        alternatives.back().fit.region.narrow(time, {std::max(last[1].begin - slack, target.high + 1), image.high});
    }
    region.narrow(time, target);
    credit(branch, time, {first, last + 1});

    // The events that are certain to land in the same window need no look.
    if (forward) {
        const double safe = time + std::max(target.high - image.high, 0.0) / (1 + largest_drift);
        branch.right = std::upper_bound(times.begin() + branch.right + 1, times.end(), safe) - times.begin();
    } else {
        const double safe = time - std::max(image.low - target.low, 0.0) / (1 + largest_drift);
        branch.left = std::lower_bound(times.begin(), times.begin() + branch.left - 1, safe) - times.begin();
    }
    return true;
}

}  // namespace

void Search::run(std::span<const double> times, const Runner& runner, const Region& start) {
    std::vector<Branch> branches{{{start, &runner}, times.size() / 2, times.size() / 2}};
    while (!branches.empty()) {
        Branch branch = std::move(branches.back());
        branches.pop_back();
        bool alive = true;
        while (alive && (branch.left > 0 || branch.right < times.size())) {
            if (fits.size() + refuted.size() + branches.size() > fit_limit) steps = 0;
            if (--steps < 0) return;
            alive = step(branch, times, slack, branches);
        }
        keep(alive ? fits : refuted, alive ? best_fit : best_refuted, std::move(branch.fit));
    }
}

}  // namespace vtrace::merge
