// An emulated guest's TSC, on a simulated host where the true time of every event is known.
#include "daemon/clock/leaping.h"

#include <random>

#include "tests/unit/support.h"

namespace vtrace::daemon {
namespace {

// A cycle is a nanosecond.
constexpr int64_t us = 1000;
constexpr int64_t ms = 1000 * us;

class EmulatedGuest {
public:
    explicit EmulatedGuest(unsigned seed) : random_{seed} {}

    // Two vCPUs that each run and rest for up to 300 us at a time. While both run, the clock gains up to `most_gain`
    // of the time.
    void run(int64_t duration, double most_gain = 0) {
        for (const int64_t end = now_ + duration; now_ < end; now_ += us) {
            for (size_t cpu = 0; cpu < 2; ++cpu) {
                if (now_ >= next_switch_[cpu]) switch_vcpu(cpu);
                if (running_[cpu] && random_() % 40 == 0) {
                    events.push_back({guest_time(), cpu});
                    true_times.push_back(now_);
                }
            }
            if (running_[0] && running_[1])
                lead_ += static_cast<int64_t>(most_gain * static_cast<double>(random_() % us));
        }
    }

    void probe() {
        const auto delay = [this] { return 30 * us + random_() % (100 * us); };
        log.probes.push_back({now_ - delay(), now_ + delay(), guest_time()});
    }

    void run_probed(int probes, double most_gain = 0) {
        for (int each = 0; each < probes; ++each) {
            probe();
            run(10 * ms, most_gain);
        }
    }

    void pause(int64_t duration) {
        stop_vcpus();
        log.pauses.push_back(now_ + 3 * ms);
        // The clock goes again before the vCPUs have woken.
        now_ += duration + 20 * us;
        lead_ -= duration;
    }

    Causality causality() {
        stop_vcpus();
        return {events, true, VcpuRuns{runs_}};
    }

    [[nodiscard]] std::optional<ClockFit> fit(const Causality& causality) const {
        return fit_leaping(log, {events.front().guest, events.back().guest}, causality, 64, 1 << 16);
    }

    static int64_t host_time(const ClockFit& fit, uint64_t guest) {
        const std::vector<Knot>& knots = fit.cpus[0];
        const auto after = std::ranges::lower_bound(knots, guest, {}, &Knot::guest);
        if (after->guest == guest) return static_cast<int64_t>(after->host);
        const Knot& before = *std::prev(after);
        return static_cast<int64_t>(before.host + (after->host - before.host) * (guest - before.guest) /
                                                      (after->guest - before.guest));
    }

    [[nodiscard]] uint64_t worst_miss(const ClockFit& fit) const {
        int64_t worst = 0;
        for (size_t i = 0; i < events.size(); ++i)
            worst = std::max(worst, std::abs(host_time(fit, events[i].guest) - true_times[i]));
        return worst;
    }

    [[nodiscard]] size_t misplaced(const ClockFit& fit, const VcpuRuns& runs) const {
        return std::ranges::count_if(events, [&](const EventTime& event) {
            const int64_t host = host_time(fit, event.guest);
            return runs.next_running(event.cpu, host) != host;
        });
    }

    ClockLog log;
    std::vector<EventTime> events;
    std::vector<int64_t> true_times;

private:
    [[nodiscard]] uint64_t guest_time() const { return now_ + lead_; }

    void switch_vcpu(size_t cpu) {
        if (running_[cpu]) runs_.add(cpu, {since_[cpu], now_});
        running_[cpu] = !running_[cpu];
        since_[cpu] = now_;
        next_switch_[cpu] = now_ + 5 * us + static_cast<int64_t>(random_() % (295 * us));
    }

    void stop_vcpus() {
        for (size_t cpu = 0; cpu < 2; ++cpu) {
            if (running_[cpu]) switch_vcpu(cpu);
        }
    }

    std::mt19937 random_;
    int64_t now_ = 900'000 * ms;
    int64_t lead_ = -800'000 * ms;
    std::array<bool, 2> running_{};
    std::array<int64_t, 2> since_{};
    std::array<int64_t, 2> next_switch_{};
    RunCollector runs_{2};
};

TEST(Leaping, ASteadyClockIsKnownFarBetterThanByItsProbes) {
    for (unsigned seed = 0; seed < 10; ++seed) {
        EmulatedGuest guest{seed};
        guest.run_probed(10);
        guest.probe();
        const Causality causality = guest.causality();

        const ClockFit fit = guest.fit(causality).value_or(ClockFit{});
        ASSERT_FALSE(fit.cpus.empty());
        EXPECT_EQ(guest.misplaced(fit, causality.runs), 0U) << "seed " << seed;
        EXPECT_LE(guest.worst_miss(fit), std::min<uint64_t>(fit.error, 10 * us)) << "seed " << seed;
        EXPECT_LT(fit.cpus[0].size(), 50U);
    }
}

TEST(Leaping, NoEventIsMisplacedOrBeyondTheErrorWhereverTheClockLeaps) {
    for (unsigned seed = 0; seed < 40; ++seed) {
        EmulatedGuest guest{seed};
        // As in a boot, at a hot-plug, and in a guest that dies.
        guest.run(20 * ms, seed % 2 * 0.3);
        guest.run_probed(2);
        guest.run_probed(2, seed % 3 * 0.2);
        guest.run(20 * ms, seed % 5 * 0.05);
        const Causality causality = guest.causality();

        const ClockFit fit = guest.fit(causality).value_or(ClockFit{});
        ASSERT_FALSE(fit.cpus.empty());
        EXPECT_EQ(fit.jumps, 0U);
        EXPECT_EQ(guest.misplaced(fit, causality.runs), 0U) << "seed " << seed;
        EXPECT_LE(guest.worst_miss(fit), fit.error) << "seed " << seed;
    }
}

TEST(Leaping, TheErrorAlsoHoldsWithASampleOfTheEventsOrNoneAndWithoutTheHost) {
    for (unsigned seed = 0; seed < 20; ++seed) {
        EmulatedGuest guest{seed};
        guest.run_probed(6, 0.1);
        guest.probe();
        Causality sampled = guest.causality();
        sampled.has_all_events = false;
        sampled.events.erase(sampled.events.begin() + 100, sampled.events.end() - 100);

        for (const Causality& causality : {sampled, Causality{guest.events, true}, Causality{}}) {
            const ClockFit fit = guest.fit(causality).value_or(ClockFit{});
            ASSERT_FALSE(fit.cpus.empty());
            EXPECT_LE(guest.worst_miss(fit), fit.error) << "seed " << seed;
            EXPECT_LT(fit.error, 1000U * us);
        }
    }
}

TEST(Leaping, EveryEventStaysOnItsSideOfAPause) {
    for (unsigned seed = 0; seed < 20; ++seed) {
        EmulatedGuest guest{seed};
        guest.run_probed(3, 0.01);
        guest.pause(seed % 2 == 0 ? 20 * ms : 3'600'000 * ms);
        guest.run(5 * ms);
        guest.run_probed(3, 0.01);
        if (seed % 3 == 0) guest.log.pauses.clear();
        const Causality causality = guest.causality();

        const ClockFit fit = guest.fit(causality).value_or(ClockFit{});
        ASSERT_FALSE(fit.cpus.empty());
        EXPECT_EQ(fit.jumps, 1U);
        EXPECT_GT(fit.unbounded.at(0).last - fit.unbounded.at(0).first, 20U * ms);
        EXPECT_EQ(guest.misplaced(fit, causality.runs), 0U) << "seed " << seed;
        EXPECT_LE(guest.worst_miss(fit), fit.error) << "seed " << seed;
        EXPECT_LT(fit.error, 5U * ms);
    }
}

TEST(Leaping, RunsThatContradictTheProbesAreNotUsed) {
    EmulatedGuest guest{1};
    guest.run_probed(5, 0.1);
    guest.probe();

    const ClockFit fit = guest.fit({guest.events, true, VcpuRuns{RunCollector{2}}}).value_or(ClockFit{});
    ASSERT_FALSE(fit.cpus.empty());
    EXPECT_LE(guest.worst_miss(fit), fit.error);
}

TEST(Leaping, AnyEventTimesGiveARisingMapAndRandomProbesNone) {
    std::mt19937_64 random{2};
    EmulatedGuest guest{2};
    guest.run_probed(4);
    guest.pause(50 * ms);
    guest.run_probed(4);
    Causality causality = guest.causality();
    for (int each = 0; each < 1000; ++each) causality.events.push_back({random() >> random() % 64, random() % 4});

    const ClockFit fit = guest.fit(causality).value_or(ClockFit{{{}}});
    EXPECT_TRUE(std::ranges::is_sorted(fit.cpus[0], {}, &Knot::guest));
    for (Probe& probe : guest.log.probes) probe.guest = random();
    EXPECT_FALSE(guest.fit(causality));
}

TEST(VcpuRuns, TheFastClockCountsEachMomentOfOverlapTwice) {
    RunCollector collector{3};
    collector.add(0, {100, 200});
    collector.add(1, {150, 300});
    collector.add(2, {160, 170});
    collector.add(0, {290, 400});
    const VcpuRuns runs{collector};

    EXPECT_EQ(runs.fast_clock(1000), 1060);
    EXPECT_EQ(runs.fast_clock(165), 180);
    EXPECT_EQ(runs.time_of_fast_clock(181), 165);
    for (int64_t time = 0; time < 500; ++time) ASSERT_EQ(runs.time_of_fast_clock(runs.fast_clock(time)), time);
    EXPECT_EQ(runs.next_running(0, 201), 290);
    EXPECT_EQ(runs.last_running(0, 289), 200);
}

TEST(VcpuRuns, AGuessedBeginGivesWayToARunElsewhere) {
    RunCollector collector{1};
    collector.add(0, {100, 500, true});
    collector.add(0, {200, 300});
    const VcpuRuns runs{collector};

    EXPECT_EQ(runs.next_running(0, 100), 200);
    EXPECT_EQ(runs.next_running(0, 400), 400);
}

TEST(VcpuRuns, TooManyLoseTheirShortestGaps) {
    RunCollector collector{1, 100};
    for (int64_t each = 0; each < 1000; ++each) {
        const int64_t begin = each * 20 + each / 100 * 100'000;
        collector.add(0, {begin, begin + 10});
    }
    const auto runs = std::move(collector).finish().at(0);

    ASSERT_EQ(runs.size(), 10U);
    EXPECT_EQ(runs[9].begin, 918'000);
    EXPECT_EQ(runs[9].end, 919'990);
}

}  // namespace
}  // namespace vtrace::daemon
