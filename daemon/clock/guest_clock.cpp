#include "daemon/clock/guest_clock.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "daemon/clock/leaping.h"
#include "daemon/clock/ptp_kvm.h"
#include "daemon/clock/round_trip.h"
#include "daemon/clock/tsc_offset.h"
#include "daemon/clock/wandering.h"

namespace vtrace::daemon {
namespace {

using namespace std::chrono_literals;

void note_unbounded(GuestClock& clock, const ClockFit& fit) {
    constexpr size_t most_spans = 256;
    constexpr size_t most_named = 3;
    const auto in_ns = [&](uint64_t time) {
        return static_cast<int64_t>(std::min<uint64_t>(clock.counts_cycles ? clock.host.to_ns(time) : time, INT64_MAX));
    };
    auto& spans = clock.unbounded;
    for (const Span span : fit.unbounded) {
        if (spans.empty() || (in_ns(span.first) > spans.back().second && spans.size() < most_spans))
            spans.emplace_back(in_ns(span.first), 0);
        spans.back().second = std::max(spans.back().second, in_ns(span.last));
    }
    if (spans.empty()) return;

    std::vector<std::string> named;
    for (const auto& [from, until] : std::span{spans}.first(std::min(spans.size(), most_named)))
        named.push_back(fmt::format("from {:.6f} to {:.6f}", from / 1e9, until / 1e9));
    if (spans.size() > most_named)
        named.push_back(fmt::format("in {} more that session.json lists", spans.size() - most_named));
    clock.remarks.push_back(fmt::format(
        "The clock's error cannot be bounded {}: {}.", fmt::join(named, ", and "),
        fit.jumps > 0
            ? "the guest's clock stood still or jumped, as at a pause, and events could show on the wrong side of that"
            : "the guest did not answer in time, and its clock keeps no steady rate"));
}

}  // namespace

GuestClock fit_guest_clock(ClockLog log, HostClock host, ftrace::TraceClock guest, uint32_t cpus, uint64_t first_time,
                           bool ended_cleanly, const Causality* emulated) {
    GuestClock clock{.host = host, .counts_cycles = guest == ftrace::TraceClock::tsc && host.tsc_khz != 0};
    if (log.probes.empty()) return clock;

    ClockUnits units;
    if (clock.counts_cycles) {
        if (!log.offsets.empty() && log.offsets[0].ratio > 0 && log.offsets[0].fraction_bits < 63) {
            units.rate = std::ldexp(1.0 / log.offsets[0].ratio, static_cast<int>(log.offsets[0].fraction_bits));
        }
        units.second = host.ticks(1s) / units.rate;
    } else {
        for (Probe& probe : log.probes) {
            probe.sent = host.to_ns(probe.sent);
            probe.received = host.to_ns(probe.received);
        }
        for (uint64_t& pause : log.pauses) pause = host.to_ns(pause);
    }
    // A clean end is probed just before it; otherwise events may follow the last probe until the next was due.
    const auto tail = static_cast<uint64_t>(units.second * (ended_cleanly ? 0.01 : 0.6));
    const Span span{first_time, log.probes.back().guest + tail};

    std::optional<ClockFit> fit;
    if (clock.counts_cycles) fit = fit_tsc_offsets(log, span, cpus, host.ticks(1s));
    if (fit) {
        clock.method = "tsc-offset";
    } else {
        const bool may_wander = !log.offsets.empty() && log.offsets[0].guessed != 0;
        if (!log.offsets.empty() && !may_wander)
            clock.remarks.emplace_back("The clock probes contradict the TSC offset, so it was not used.");
        // Every jump is stored once for each CPU.
        const size_t most = std::max<size_t>(64, 65536 / cpus);
        fit = fit_wall_times(log, span, most);
        const bool by_wall_times = fit.has_value();
        if (!by_wall_times && std::ranges::any_of(log.probes, &Probe::has_wall_time))
            clock.remarks.emplace_back("The clock probes contradict the guest's ptp_kvm, so it was not used.");
        constexpr size_t most_samples = 1 << 20;
        if (!fit && emulated != nullptr) fit = fit_leaping(log, span, *emulated, most, most_samples / 2 / cpus);
        if (!fit) fit = may_wander ? fit_wandering(log, span, units, most) : fit_round_trips(log, span, units, most);
        if (!fit || tracedat::shift_samples(fit->cpus[0]).size() * cpus > most_samples) {
            clock.remarks.emplace_back(
                "The guest's clock readings fit no clock, so its times are not aligned with the host's.");
            return clock;
        }
        clock.method = by_wall_times ? "ptp-kvm" : "round-trip";
        fit->cpus.resize(cpus, std::vector{fit->cpus[0]});
    }
    clock.error_ns = static_cast<int64_t>(
        std::min<uint64_t>(clock.counts_cycles ? host.to_ns(fit->error) : fit->error, INT64_MAX / 2));
    clock.cpus = std::move(fit->cpus);
    note_unbounded(clock, *fit);
    return clock;
}

uint64_t GuestClock::guest_time(uint64_t host_time) const {
    if (cpus.empty()) return 0;
    const uint64_t target = counts_cycles ? host_time : host.to_ns(host_time);
    const std::vector<Knot>& knots = cpus[0];
    const auto after = std::ranges::find_if(knots, [&](const Knot& knot) { return knot.host > target; });
    if (after == knots.begin()) return 0;
    const Knot& before = *std::prev(after);
    if (after == knots.end()) return before.guest + (target - before.host);
    return before.guest +
           static_cast<__uint128_t>(after->guest - before.guest) * (target - before.host) / (after->host - before.host);
}

}  // namespace vtrace::daemon
