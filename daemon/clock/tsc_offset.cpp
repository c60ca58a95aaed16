#include "daemon/clock/tsc_offset.h"

#include <algorithm>
#include <map>
#include <span>

namespace vtrace::daemon {
namespace {

using Rules = std::map<uint64_t, TscOffset>;

bool agrees(const TscOffset& rule, const Probe& probe) {
    const uint64_t earliest = rule.guest_time(probe.sent);
    return probe.guest - earliest <= rule.guest_time(probe.received) - earliest;
}

// A CPU that was never plugged in has no rule of its own, and no events.
const TscOffset& rule_of(const Rules& rules, uint64_t cpu) {
    const auto found = rules.find(cpu);
    return (found == rules.end() ? rules.begin() : found)->second;
}

// Each CPU's rule at the time of `probe`. KVM also shows the offsets of nested guests and of CPUs being brought up,
// so among several readings only one that the probe confirms will do.
std::optional<Rules> rules_at(const std::vector<TscOffset>& offsets, const Probe& probe, uint64_t second) {
    Rules confirmed;
    std::map<uint64_t, std::optional<TscOffset>> only_reading;
    for (const TscOffset& reading : offsets) {
        if (agrees(reading, probe) && (!confirmed.contains(reading.cpu) || reading.seen < probe.received + second)) {
            confirmed[reading.cpu] = reading;
        }
        auto& only = only_reading.try_emplace(reading.cpu, reading).first->second;
        if (only && !only->same_rule(reading)) only.reset();
    }
    for (const auto& [cpu, only] : only_reading) {
        if (confirmed.contains(cpu)) continue;
        if (!only) return std::nullopt;
        confirmed[cpu] = *only;
    }
    return confirmed;
}

// The host time at which the guest's TSC read `guest`, which is at most `reach` from its reading at `near`.
Knot knot_at(const TscOffset& rule, uint64_t guest, uint64_t near, uint64_t reach) {
    const auto ahead = static_cast<int64_t>(guest - rule.guest_time(near));
    const __int128_t cycles = ahead * (__int128_t{1} << rule.fraction_bits) / rule.ratio;
    const uint64_t host = near + static_cast<int64_t>(std::clamp<__int128_t>(
                                     cycles, -static_cast<__int128_t>(std::min(reach, near)), reach));
    return {rule.guest_time(host), host};
}

}  // namespace

std::optional<ClockFit> fit_tsc_offsets(const ClockLog& log, Span span, uint32_t cpus, uint64_t second) {
    constexpr size_t most_jumps = 64;
    const auto usable = [](const TscOffset& rule) { return rule.ratio > 0 && rule.fraction_bits < 63; };
    if (log.probes.empty() || log.offsets.empty() || !std::ranges::all_of(log.offsets, usable)) return std::nullopt;

    ClockFit fit{.cpus = std::vector<std::vector<Knot>>(cpus)};
    uint64_t from = span.first;
    for (auto first = log.probes.begin(); first != log.probes.end();) {
        const auto rules = rules_at(log.offsets, *first, second);
        if (!rules) return std::nullopt;
        const auto next = std::find_if_not(
            first, log.probes.end(), [&](const Probe& probe) { return agrees(rule_of(*rules, probe.cpu), probe); });
        if (next == first || fit.jumps > most_jumps) return std::nullopt;

        const Probe& last = *std::prev(next);
        const bool jump = next != log.probes.end();
        if (jump && next->guest <= last.guest) return std::nullopt;
        const uint64_t until = jump ? next->guest - 1 : std::max(span.last, last.guest);
        const uint64_t reach = jump ? next->received - last.received : 3600 * second;
        for (uint32_t cpu = 0; cpu < cpus; ++cpu) {
            const TscOffset& rule = rule_of(*rules, cpu);
            // Never at 0 itself: rounding could take a scaled counter below it.
            fit.cpus[cpu].push_back(
                knot_at(rule, std::max<uint64_t>(std::min(from, first->guest), 16), first->received, 3600 * second));
            fit.cpus[cpu].push_back(knot_at(rule, until, last.received, reach));
        }
        if (jump) fit.unbounded.push_back({last.sent, next->received});
        fit.jumps += jump ? 1 : 0;
        from = until + 1;
        first = next;
    }
    return fit;
}

}  // namespace vtrace::daemon
