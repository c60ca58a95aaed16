#include "daemon/clock/leaping.h"

#include <algorithm>
#include <span>
#include <utility>

namespace vtrace::daemon {
namespace {

constexpr int64_t for_ever = Run::for_ever;

// A reading of the guest's clock, and the host times between which it was taken.
struct Moment {
    int64_t guest = 0;
    int64_t earliest = 0;
    int64_t latest = for_ever;
    uint64_t cpu = EventTime::no_cpu;
    int64_t host = 0;  // the estimate
    bool is_event = true;
};

using Moments = std::span<Moment>;

int64_t width(const Moment& moment) { return moment.latest - moment.earliest; }

int64_t in_range(uint64_t time) { return static_cast<int64_t>(std::min<uint64_t>(time, for_ever)); }

// Whether the guest's clock must have stood still between the two.
bool stood_still(const Moment& before, const Moment& after) {
    return after.earliest - before.latest > after.guest - before.guest;
}

// The probes, parted wherever the clock stood still. Those that may lie on either side are left out.
std::vector<std::vector<Moment>> part_at_pauses(const std::vector<Probe>& probes, size_t& surprises) {
    std::vector<std::vector<Moment>> stretches;
    Moment tightest;
    for (const Probe& each : probes) {
        const Moment probe{.guest = in_range(each.guest),
                           .earliest = in_range(each.sent),
                           .latest = in_range(each.received),
                           .is_event = false};
        if (probe.latest < probe.earliest || (!stretches.empty() && probe.guest <= stretches.back().back().guest)) {
            ++surprises;
            continue;
        }
        const bool begins = stretches.empty() || stood_still(tightest, probe);
        if (begins && !stretches.empty()) {
            while (!stood_still(stretches.back().back(), probe)) stretches.back().pop_back();
            ++surprises;
        }
        if (begins) stretches.emplace_back();
        if (begins || probe.latest - probe.guest < tightest.latest - tightest.guest) tightest = probe;
        stretches.back().push_back(probe);
    }
    return stretches;
}

// How many of the events between two stretches came before the pause. Counted to the wrong side, an event falls where
// no vCPU ran, and only a leap would get it out of there; so the answer is the one that needs the least leaping.
// Among equals it is the lowest, because QEMU's threads still run a little after it has stopped the clock.
size_t count_before_pause(Moments events, const std::vector<Moment>& before, const std::vector<Moment>& after,
                          const VcpuRuns& runs) {
    int64_t highest = for_ever;
    for (const Moment& probe : before) highest = std::min(highest, probe.latest - probe.guest);
    int64_t lowest = -for_ever;
    for (const Moment& probe : after) lowest = std::max(lowest, probe.earliest - probe.guest);

    std::vector<int64_t> leaps(events.size() + 1);
    int64_t offset = highest;
    for (size_t i = 0; i < events.size(); ++i) {
        offset = runs.last_running(events[i].cpu, events[i].guest + offset) - events[i].guest;
        leaps[i + 1] = highest - offset;
    }
    offset = lowest;
    for (size_t i = events.size(); i-- > 0;) {
        offset = std::min(runs.next_running(events[i].cpu, events[i].guest + offset), for_ever) - events[i].guest;
        leaps[i] += std::min(offset - lowest, for_ever);
    }
    return std::ranges::min_element(leaps) - leaps.begin();
}

// Narrows the bounds of a stretch without a pause. False if they contradict each other. The guest's clock is no
// slower than the host's, and no faster than the fast clock of the runs.
bool narrow(Moments moments, const VcpuRuns& runs) {
    bool changed = true;
    const auto confine = [&](Moment& moment, int64_t earliest, int64_t latest) {
        earliest = runs.next_running(moment.cpu, std::max(moment.earliest, earliest));
        latest = runs.last_running(moment.cpu, std::min(moment.latest, latest));
        changed = changed || earliest != moment.earliest || latest != moment.latest;
        moment.earliest = earliest;
        moment.latest = latest;
        return earliest <= latest;
    };
    // Bounds hold after any number of rounds, and the first few do nearly all the good.
    for (int round = 0; round < 3 && std::exchange(changed, false); ++round) {
        for (size_t i = 1; i < moments.size(); ++i) {
            const Moment& known = moments[i - 1];
            const int64_t step = moments[i].guest - known.guest;
            const int64_t earliest = runs.time_of_fast_clock(runs.fast_clock(known.earliest) + step);
            if (!confine(moments[i], earliest, known.latest + step)) return false;
        }
        for (size_t i = moments.size() - 1; i-- > 0;) {
            const Moment& known = moments[i + 1];
            const int64_t step = known.guest - moments[i].guest;
            const int64_t latest = runs.time_of_fast_clock(runs.fast_clock(known.latest) - step - 1) + 1;
            if (!confine(moments[i], known.earliest - step, latest)) return false;
        }
    }
    return true;
}

// Gives moments of one guest time the host time nearest to `wanted` at which they all can have been.
void place(Moments same, int64_t wanted, const VcpuRuns& runs) {
    const Moment& first = same.front();
    wanted = std::clamp(wanted, first.earliest, first.latest);
    int64_t before = wanted;
    int64_t after = wanted;
    // The bounds suit them all, so either search can end there.
    for (size_t pass = 0; pass < std::min<size_t>(same.size(), 4); ++pass) {
        for (const Moment& moment : same) {
            before = std::max(first.earliest, runs.last_running(moment.cpu, before));
            after = std::min(first.latest, runs.next_running(moment.cpu, after));
        }
    }
    for (Moment& moment : same) moment.host = wanted - before <= after - wanted ? before : after;
}

// Works outwards from the moment that is known best, keeping the offset where it can. The middle of the bounds would
// halve the stated error but be further from the truth, because most of the leaps that they allow did not happen.
void estimate(Moments moments, const VcpuRuns& runs) {
    const auto all_at = [&](int64_t guest) -> Moments {
        return std::ranges::equal_range(moments, guest, {}, &Moment::guest);
    };
    const Moments best = all_at(std::ranges::min_element(moments, {}, width)->guest);
    place(best, best.front().earliest + width(best.front()) / 2, runs);
    const auto follow = [&](const Moment& known, const Moment& next) {
        const Moments same = all_at(next.guest);
        place(same, known.host + (next.guest - known.guest), runs);
        return same.size();
    };
    const size_t begin = best.data() - moments.data();
    for (size_t i = begin + best.size(); i < moments.size();) i += follow(moments[i - 1], moments[i]);
    for (size_t i = begin; i > 0;) i -= follow(moments[i], moments[i - 1]);
}

// Of the events, and unless those are all, of any time from the first of them to the last.
int64_t error_of(Moments moments, bool has_all_events, Span span) {
    int64_t error = 0;
    for (size_t i = 0; i < moments.size(); ++i) {
        const Moment& moment = moments[i];
        if (moment.is_event) error = std::max({error, moment.latest - moment.host, moment.host - moment.earliest});
        if (has_all_events || i == 0) continue;
        const Moment& before = moments[i - 1];
        if (before.guest < in_range(span.first) || moment.guest > in_range(span.last)) continue;
        const auto [low, high] = std::minmax({before.host - before.guest, moment.host - moment.guest});
        error = std::max({error, before.latest - before.guest - low, high - (moment.earliest - moment.guest)});
    }
    return error;
}

void add_knots(std::vector<Knot>& knots, Moments moments) {
    const auto offset = [&](size_t i) { return moments[i].host - moments[i].guest; };
    for (size_t i = 0; i < moments.size(); ++i) {
        if (i > 0 && i + 1 < moments.size() && offset(i - 1) == offset(i) && offset(i) == offset(i + 1)) continue;
        knots.push_back({static_cast<uint64_t>(moments[i].guest), static_cast<uint64_t>(moments[i].host)});
    }
}

// The guest time at which the clock stood still, as far as the news of a pause tells. A probe waits at a paused guest,
// so without news it is just before the next.
int64_t pause_hint(const std::vector<uint64_t>& pauses, const Moment& before, const Moment& after) {
    const auto pause = std::ranges::lower_bound(pauses, before.earliest, {}, in_range);
    const int64_t room = after.guest - 1 - before.guest;
    return before.guest + (pause == pauses.end() ? room : std::min(room, in_range(*pause) - before.earliest));
}

// From the last probe before each to the first after it. A short pause shows only in the news of it.
std::vector<Span> around_pauses(const std::vector<std::vector<Moment>>& stretches, const ClockLog& log) {
    std::vector<Span> spans;
    for (size_t i = 1; i < stretches.size(); ++i) {
        spans.push_back({static_cast<uint64_t>(stretches[i - 1].back().earliest),
                         static_cast<uint64_t>(stretches[i].front().latest)});
    }
    for (const uint64_t pause : log.pauses) {
        const auto after = std::ranges::upper_bound(log.probes, pause, {}, &Probe::received);
        const auto holds_it = [pause](Span span) { return span.first <= pause && pause <= span.last; };
        if (after == log.probes.begin() || after == log.probes.end() || std::ranges::any_of(spans, holds_it)) continue;
        spans.push_back({std::prev(after)->sent, after->received});
    }
    std::ranges::sort(spans, {}, &Span::first);
    return spans;
}

// Adds each event to the probes of its stretch. Where events are left out, the two sides of a pause stand for them.
void add_events(std::vector<std::vector<Moment>>& stretches, Moments events, const ClockLog& log,
                const Causality& causality) {
    const auto count_until = [&](int64_t guest) -> size_t {
        return std::ranges::upper_bound(events, guest, {}, &Moment::guest) - events.begin();
    };
    std::vector<Moment> own;
    for (size_t i = 0; i < stretches.size(); ++i) {
        std::vector<Moment>& stretch = stretches[i];
        size_t count = events.size();
        std::vector<Moment> next_own;
        if (i + 1 < stretches.size()) {
            const Moment resumed = stretches[i + 1].front();
            const int64_t hint = pause_hint(log.pauses, stretch.back(), resumed);
            count = count_until(causality.runs.cpus() > 0 ? stretch.back().guest : hint);
            if (causality.runs.cpus() > 0) {
                const Moments doubtful = events.first(count_until(resumed.guest - 1)).subspan(count);
                count += count_before_pause(doubtful, stretch, stretches[i + 1], causality.runs);
            }
            const int64_t low = std::max(stretch.back().guest, count > 0 ? events[count - 1].guest : 0);
            const int64_t high = std::min(resumed.guest, count < events.size() ? events[count].guest : for_ever);
            const int64_t last = std::max(low, std::min(hint, high - 1));
            own.push_back({.guest = last, .is_event = !causality.has_all_events});
            next_own.push_back({.guest = last + 1, .is_event = !causality.has_all_events});
        }
        stretch.reserve(stretch.size() + own.size() + count);
        stretch.insert(stretch.end(), own.begin(), own.end());
        stretch.insert(stretch.end(), events.begin(), events.begin() + count);
        std::ranges::sort(stretch, {}, &Moment::guest);
        events = events.subspan(count);
        own = std::move(next_own);
    }
}

// Where the traces contradict the probes, as when a vCPU had a thread that was never seen, only the probes count.
bool narrow_and_estimate(std::vector<Moment>& stretch, const VcpuRuns& runs) {
    std::vector<Moment> attempt = stretch;
    if (narrow(attempt, runs)) {
        stretch = std::move(attempt);
        estimate(stretch, runs);
        return true;
    }
    if (!narrow(stretch, {})) return false;
    estimate(stretch, {});
    return true;
}

}  // namespace

std::optional<ClockFit> fit_leaping(const ClockLog& log, Span span, const Causality& causality, size_t most_jumps,
                                    size_t most_knots) {
    size_t surprises = 0;
    auto stretches = part_at_pauses(log.probes, surprises);
    if (stretches.empty() || surprises > std::min(most_jumps, 1 + log.probes.size() / 4)) return std::nullopt;

    ClockFit fit{.cpus = {{}}, .unbounded = around_pauses(stretches, log)};
    fit.jumps = fit.unbounded.size();
    {
        std::vector<Moment> events;
        events.reserve(causality.events.size());
        for (const EventTime& event : causality.events)
            events.push_back({.guest = in_range(event.guest), .cpu = event.cpu});
        if (events.empty() && !causality.has_all_events) {
            events.push_back({.guest = in_range(std::min(span.first, log.probes.front().guest))});
            events.push_back({.guest = in_range(std::max(span.last, log.probes.back().guest))});
        }
        std::ranges::sort(events, {}, &Moment::guest);
        if (!events.empty())
            span = {.first = static_cast<uint64_t>(events.front().guest),
                    .last = static_cast<uint64_t>(events.back().guest)};
        add_events(stretches, events, log, causality);
    }

    for (std::vector<Moment>& stretch : stretches) {
        if (!narrow_and_estimate(stretch, causality.runs)) return std::nullopt;
        // Clocks are read in whole units.
        fit.error = std::max<uint64_t>(fit.error, error_of(stretch, causality.has_all_events, span) + 2);
        add_knots(fit.cpus[0], stretch);
    }
    if (fit.cpus[0].size() > most_knots) return std::nullopt;
    return fit;
}

}  // namespace vtrace::daemon
