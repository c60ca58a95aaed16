#include "daemon/clock/wandering.h"

#include <algorithm>
#include <cmath>

namespace vtrace::daemon {
namespace {

// In seconds. Two bursts of probes in a row have then told nothing.
constexpr double longest_silence = 1.25;

uint64_t width(const Probe& probe) { return probe.received - probe.sent; }
Knot middle(const Probe& probe) { return {probe.guest, probe.sent + width(probe) / 2}; }

// The fastest of each burst, rising on both clocks.
std::vector<Probe> fastest_probes(const std::vector<Probe>& probes, uint64_t burst) {
    std::vector<Probe> fastest;
    uint64_t burst_began = 0;
    for (const Probe& probe : probes) {
        if (probe.received < probe.sent) continue;
        if (!fastest.empty() &&
            (probe.guest <= fastest.back().guest || middle(probe).host <= middle(fastest.back()).host))
            continue;
        if (fastest.empty() || probe.guest - burst_began > burst) {
            burst_began = probe.guest;
            fastest.push_back(probe);
        } else if (width(probe) < width(fastest.back())) {
            fastest.back() = probe;
        }
    }
    return fastest;
}

// A probe that waited for a starved guest says less about its moment than its neighbours do.
void drop_slow(std::vector<Probe>& probes) {
    std::vector<Probe> sorted = probes;
    std::ranges::sort(sorted, {}, width);
    const uint64_t usual = width(sorted[(sorted.size() - 1) / 2]);
    std::erase_if(probes, [usual](const Probe& probe) { return width(probe) / 2 > usual; });
}

// How far `knot` lies from the line that leaves `from` at this rate.
long double departure(Knot from, long double rate, Knot knot) {
    return std::abs(static_cast<long double>(knot.host - from.host) - rate * (knot.guest - from.guest));
}

// How far the map is from the round trips of these probes. Even a slow one says that much.
long double furthest_miss(const std::vector<Knot>& knots, const std::vector<Probe>& probes) {
    long double furthest = 0;
    for (const Probe& probe : probes) {
        const auto to = std::ranges::upper_bound(knots, probe.guest, {}, &Knot::guest);
        if (to == knots.begin() || to == knots.end() || probe.received < probe.sent) continue;
        const Knot& from = *std::prev(to);
        const long double host = from.host + static_cast<long double>(to->host - from.host) *
                                                 (probe.guest - from.guest) / (to->guest - from.guest);
        furthest = std::max({furthest, probe.sent - host, host - probe.received});
    }
    return furthest;
}

// `knots` begin and end with those that lie beyond all probes.
std::vector<Span> silences(const std::vector<Knot>& knots, const std::vector<Probe>& probes, uint64_t longest) {
    std::vector<Span> spans;
    uint64_t heard = knots.front().host;
    const auto hear = [&](uint64_t sent, uint64_t received) {
        if (received > heard + longest) spans.push_back({heard, received});
        heard = sent;
    };
    for (const Probe& probe : probes) hear(probe.sent, probe.received);
    hear(0, knots.back().host);
    return spans;
}

}  // namespace

std::optional<ClockFit> fit_wandering(const ClockLog& log, Span span, ClockUnits units, size_t most_knots) {
    std::vector<Probe> probes = fastest_probes(log.probes, static_cast<uint64_t>(units.second / 4));
    if (probes.empty()) return std::nullopt;
    drop_slow(probes);

    const Knot first = middle(probes.front());
    const Knot last = middle(probes.back());
    const auto reach = static_cast<uint64_t>(3600 * units.second);
    const uint64_t lead = std::min(
        {first.guest - std::min(span.first, first.guest), reach, static_cast<uint64_t>(first.host / units.rate)});
    const uint64_t tail = std::min(std::max(span.last, last.guest + 1) - last.guest, reach);

    std::vector<Knot> knots;
    if (lead > 0) knots.push_back({first.guest - lead, first.host - static_cast<uint64_t>(lead * units.rate)});
    long double off = width(probes.front()) / 2.0L;
    // The clock may have strayed as fast in the longest gap between probes as it was seen to anywhere.
    long double fastest_straying = 0;
    uint64_t longest_gap = 0;
    const size_t stride = 1 + probes.size() / most_knots;
    for (size_t begin = 0; begin + 1 < probes.size(); begin += stride) {
        const size_t end = std::min(begin + stride, probes.size() - 1);
        const Knot from = middle(probes[begin]);
        const Knot to = middle(probes[end]);
        const long double rate = static_cast<long double>(to.host - from.host) / (to.guest - from.guest);
        knots.push_back(from);
        for (size_t i = begin + 1; i <= end; ++i) {
            off = std::max(off, departure(from, rate, middle(probes[i])) + width(probes[i]) / 2.0L);
            const uint64_t gap = probes[i].guest - probes[i - 1].guest;
            const long double strayed = departure(middle(probes[i - 1]), units.rate, middle(probes[i]));
            fastest_straying = std::max(fastest_straying, strayed / gap);
            longest_gap = std::max(longest_gap, gap);
        }
    }
    knots.push_back(last);
    knots.push_back({last.guest + tail, last.host + static_cast<uint64_t>(tail * units.rate)});
    const long double error = std::max(off, furthest_miss(knots, log.probes)) + fastest_straying * longest_gap + 2;
    ClockFit fit{
        .error = static_cast<uint64_t>(std::min(error, 0x1p63L)),
        .unbounded = silences(knots, probes, static_cast<uint64_t>(longest_silence * units.second * units.rate))};
    fit.cpus = {std::move(knots)};
    return fit;
}

}  // namespace vtrace::daemon
