#include "daemon/clock/round_trip.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace vtrace::daemon {
namespace {

// Factors by which a rate may be off its nominal value; the first that explains the probes is taken. The first is only
// for clocks on one counter, which differ by how each kernel rounds its frequency. Other real clocks are well within
// the second, but a guest that was starved while it calibrated its clock can be far out.
constexpr std::array rate_tolerances{1.000001, 1.002, 1.05, 4.0};
// How much the rate may wander from one line to the next.
constexpr double wander = 5e-6;
// A ping has to interrupt the guest and wake its agent, and the answer only wakes vtraced, so the guest reads its clock
// after the middle of a round trip. The causal test of emulated guests puts that this share of the trip later.
constexpr long double lateness = 1.0L / 12;

long double difference(uint64_t a, uint64_t b) { return static_cast<long double>(a) - static_cast<long double>(b); }

uint64_t whole(long double value) { return static_cast<uint64_t>(std::clamp(value, 0.0L, 0x1p63L)); }

struct Range {
    long double low;
    long double high;
};

// All the straight lines that agree with a run of probes.
class Lines {
public:
    Lines(const Probe& first, Range rates) : origin_{first.guest, first.sent}, last_{first.guest} {
        const long double width = difference(first.received, first.sent);
        corners_ = {{-slack, rates.low}, {width + slack, rates.low}, {width + slack, rates.high}, {-slack, rates.high}};
    }

    // False, with no change, if no line would be left.
    bool narrow(const Probe& probe) {
        const long double x = difference(probe.guest, origin_.guest);
        const auto not_late = clip(corners_, x, difference(probe.received, origin_.host) + slack, 1);
        auto left = clip(not_late, x, difference(probe.sent, origin_.host) - slack, -1);
        if (left.empty()) return false;
        corners_ = std::move(left);
        last_ = probe.guest;
        return true;
    }

    [[nodiscard]] Range host_at(uint64_t guest) const {
        const long double x = difference(guest, origin_.guest);
        return range_of([&](Corner corner) { return origin_.host + corner.at_origin + corner.rate * x; });
    }
    [[nodiscard]] Range rates() const {
        return range_of([](Corner corner) { return corner.rate; });
    }
    [[nodiscard]] uint64_t first() const { return origin_.guest; }
    [[nodiscard]] uint64_t last() const { return last_; }

    bool follows_jump = false;
    std::optional<uint64_t> pause;  // the host time at which the guest stopped, before this run

private:
    struct Corner {
        long double at_origin;
        long double rate;
    };
    // Clocks are read in whole units.
    static constexpr long double slack = 2;

    static std::vector<Corner> clip(const std::vector<Corner>& corners, long double x, long double limit, int side) {
        const auto excess = [&](Corner corner) { return side * (corner.at_origin + corner.rate * x - limit); };
        std::vector<Corner> kept;
        for (size_t i = 0; i < corners.size(); ++i) {
            const Corner from = corners[i];
            const Corner to = corners[(i + 1) % corners.size()];
            if (excess(from) <= 0) kept.push_back(from);
            if ((excess(from) < 0 && excess(to) > 0) || (excess(from) > 0 && excess(to) < 0)) {
                const long double part = excess(from) / (excess(from) - excess(to));
                kept.push_back({std::lerp(from.at_origin, to.at_origin, part), std::lerp(from.rate, to.rate, part)});
            }
        }
        return kept;
    }

    [[nodiscard]] Range range_of(auto value) const {
        Range range{HUGE_VALL, -HUGE_VALL};
        for (const Corner& corner : corners_)
            range = {std::min(range.low, value(corner)), std::max(range.high, value(corner))};
        return range;
    }

    Knot origin_;
    uint64_t last_;
    std::vector<Corner> corners_;
};

struct Runs {
    std::vector<Lines> lines;
    size_t surprises = 0;  // jumps that no pause explains, and probes that went backwards
};

Runs split_into_runs(const ClockLog& log, ClockUnits units, double tolerance) {
    const Range nominal{units.rate / tolerance, units.rate * tolerance};
    // Short enough for a rate to hold, but few enough to be stored for every CPU.
    const long double duration = difference(log.probes.back().received, log.probes.front().sent) / units.rate;
    const long double longest = std::max<long double>(30 * units.second, duration / 256);

    Runs runs;
    auto pause = log.pauses.begin();
    for (const Probe& probe : log.probes) {
        if (probe.received < probe.sent || (!runs.lines.empty() && probe.guest <= runs.lines.back().last())) {
            ++runs.surprises;
            continue;
        }
        std::optional<uint64_t> paused;
        for (; pause != log.pauses.end() && *pause < probe.received; ++pause) paused = paused.value_or(*pause);

        if (!runs.lines.empty() && !paused && runs.lines.back().narrow(probe)) {
            const Lines& current = runs.lines.back();
            if (current.last() - current.first() < longest) continue;
            const Range rates = current.rates();
            runs.lines.emplace_back(probe, Range{rates.low * (1 - wander), rates.high * (1 + wander)});
            continue;
        }
        const bool jump = !runs.lines.empty();
        if (jump && !paused) ++runs.surprises;
        runs.lines.emplace_back(probe, nominal).follows_jump = jump;
        runs.lines.back().pause = paused;
    }
    return runs;
}

// The last guest time before a jump. A probe waits at a paused guest, so its answer comes just after the jump.
uint64_t jump_time(const Lines& before, const Lines& after, long double rate) {
    const uint64_t room = after.first() - 1 - before.last();
    if (!after.pause) return before.last() + room;
    const long double until_pause = (*after.pause - before.host_at(before.last()).low) / rate;
    return before.last() + static_cast<uint64_t>(std::clamp<long double>(until_pause, 0, room));
}

}  // namespace

std::optional<ClockFit> fit_round_trips(const ClockLog& log, Span span, ClockUnits units, size_t most_jumps) {
    if (log.probes.empty()) return std::nullopt;
    Runs runs{.surprises = SIZE_MAX};
    for (const double tolerance : std::span{rate_tolerances}.subspan(units.shared_counter ? 0 : 1)) {
        Runs candidate = split_into_runs(log, units, tolerance);
        if (candidate.surprises < runs.surprises) runs = std::move(candidate);
        if (runs.surprises == 0) break;
    }
    if (runs.lines.empty() || runs.surprises > std::min(most_jumps, 1 + log.probes.size() / 4)) return std::nullopt;

    ClockFit fit{.cpus = {{}}};
    // The bound is convex along a line, so it is largest at one of the line's two knots.
    const auto add_knot = [&](const Lines& lines, uint64_t guest) {
        const Range host = lines.host_at(guest);
        const Range trip = lines.host_at(lines.first() + (lines.last() - lines.first()) / 2);
        const long double estimate = (host.low + host.high) / 2 + lateness * (trip.high - trip.low);
        fit.cpus[0].push_back({guest, whole(estimate)});
        fit.error = std::max(fit.error, whole(estimate - host.low) + 2);
    };
    const auto reach = static_cast<uint64_t>(3600 * units.second);
    const Lines& head = runs.lines.front();
    add_knot(head, head.first() - std::min(head.first() - std::min(span.first, head.first()), reach));
    for (size_t i = 1; i < runs.lines.size(); ++i) {
        const Lines& before = runs.lines[i - 1];
        const Lines& after = runs.lines[i];
        if (!after.follows_jump) {
            add_knot(before, before.last());
            continue;
        }
        const long double rate = (before.rates().low + before.rates().high) / 2;
        // A clock that leapt forwards never showed the times in between.
        const long double elapsed = (after.host_at(after.first()).high - before.host_at(before.last()).low) / rate;
        const uint64_t room = jump_time(before, after, rate) - before.last();
        const uint64_t end = before.last() + static_cast<uint64_t>(std::clamp<long double>(elapsed, 0, room));
        add_knot(before, end);
        const uint64_t lead = std::min<uint64_t>(after.first() - end - 1, std::max(0.0L, elapsed));
        add_knot(after, after.first() - lead);
        fit.unbounded.push_back({whole(before.host_at(before.last()).low), whole(after.host_at(after.first()).high)});
        ++fit.jumps;
    }
    const Lines& tail = runs.lines.back();
    add_knot(tail, tail.last() + std::min(std::max(span.last, tail.last()) - tail.last(), reach));
    return fit;
}

}  // namespace vtrace::daemon
