#include <functional>
#include <random>

#include "daemon/clock/guest_clock.h"
#include "daemon/clock/ptp_kvm.h"
#include "daemon/clock/round_trip.h"
#include "daemon/clock/tsc_offset.h"
#include "tests/unit/support.h"

namespace vtrace::daemon {
namespace {

using ftrace::TraceClock;

constexpr uint64_t second = 1'000'000'000;
constexpr uint64_t tsc_hz = 2'500'000'000;

// trace-cmd's own arithmetic, wrapping where its does.
class StockReader {
public:
    explicit StockReader(const std::vector<Knot>& knots) : samples_{tracedat::shift_samples(knots)} {}

    [[nodiscard]] uint64_t host_time(uint64_t time) const {
        const auto after = std::ranges::upper_bound(samples_, time, {}, &tracedat::ShiftSample::time);
        const auto a = std::clamp(after, samples_.begin() + 1, samples_.end() - 1) - 1;
        const auto b = a + 1;
        const uint64_t gap = b->time - a->time;
        const uint64_t product = (time - a->time) * (static_cast<uint64_t>(b->offset) - a->offset) + gap / 2;
        return time + a->offset + static_cast<int64_t>(product) / static_cast<int64_t>(gap);
    }
    [[nodiscard]] uint64_t miss(uint64_t time, uint64_t truth) const {
        return std::abs(static_cast<int64_t>(host_time(time) - truth));
    }

private:
    std::vector<tracedat::ShiftSample> samples_;
};

// Probes every `step` from `from` until `to`, answered by `guest_time` after delays of 20 to 300 us each way.
void add_probes(ClockLog& log, uint64_t from, uint64_t to, uint64_t step, std::mt19937& random, auto guest_time) {
    std::uniform_int_distribution<uint64_t> delay{20'000, 300'000};
    for (uint64_t at = from; at <= to; at += step)
        log.probes.push_back({at - delay(random), at + delay(random), guest_time(at), 0});
}

ClockLog exact_log(const TscOffset& rule, uint64_t from, uint64_t to) {
    std::mt19937 random{1};
    ClockLog log{.offsets = {rule}};
    add_probes(log, from, to, tsc_hz / 2, random, [&](uint64_t host) { return rule.guest_time(host); });
    return log;
}

TEST(TscOffset, NegativeOffsetIsExact) {
    const TscOffset rule{.offset = static_cast<int64_t>(18446739773557710924U)};
    const ClockLog log = exact_log(rule, 54'850'000'000'000, 54'860'000'000'000);
    const auto fit = fit_tsc_offsets(log, {log.probes[0].guest, 0}, 2, tsc_hz);
    ASSERT_TRUE(fit);
    EXPECT_EQ(rule.offset, -4300151840692);
    EXPECT_EQ(fit->error, 0U);
    for (const auto& cpu : fit->cpus) EXPECT_EQ(StockReader{cpu}.host_time(50550079203669), 54850231044361U);
}

TEST(TscOffset, RatioOfFourFifthsHoldsNearTwoToTheSixty) {
    constexpr uint64_t start = uint64_t{1} << 60;
    struct Case {
        uint64_t bits, ratio, guest_at_start;
    };
    for (const Case& each :
         {Case{48, 225179981368524, 922337203685474304 - 1000}, Case{32, 3435973836, 922337203470729216 - 1000}}) {
        const TscOffset rule{0, 0, -1000, each.ratio, each.bits};
        ASSERT_EQ(rule.guest_time(start), each.guest_at_start);
        const auto fit =
            fit_tsc_offsets(exact_log(rule, start, start + 600 * tsc_hz), {each.guest_at_start, 0}, 1, tsc_hz);
        ASSERT_TRUE(fit);
        const StockReader reader{fit->cpus[0]};
        EXPECT_EQ(rule.guest_time(reader.host_time(each.guest_at_start)), each.guest_at_start);
        // Five host cycles share four guest cycles, so no map can be closer than a cycle or two.
        for (uint64_t host = start; host < start + 600 * tsc_hz; host += 123'456'789)
            ASSERT_LE(reader.miss(rule.guest_time(host), host), 3U);
    }
}

TEST(TscOffset, EachCpuHasItsOwnAndANestedGuestsIsIgnored) {
    ClockLog log = exact_log({.offset = -5000}, 100 * tsc_hz, 110 * tsc_hz);
    log.offsets.push_back({.cpu = 1, .offset = -9'000'000'000});
    log.offsets.push_back({.seen = 101 * tsc_hz, .offset = 77 * tsc_hz});
    const auto fit = fit_tsc_offsets(log, {log.probes[0].guest, 0}, 2, tsc_hz);
    ASSERT_TRUE(fit);
    EXPECT_EQ(StockReader{fit->cpus[0]}.host_time(105 * tsc_hz), 105 * tsc_hz + 5000);
    EXPECT_EQ(StockReader{fit->cpus[1]}.host_time(100 * tsc_hz), 100 * tsc_hz + 9'000'000'000);
}

TEST(TscOffset, IsNeverInterpolatedAcrossAChange) {
    const TscOffset later{.seen = 130 * tsc_hz, .offset = -20 * static_cast<int64_t>(tsc_hz)};
    ClockLog log = exact_log({}, 100 * tsc_hz, 109 * tsc_hz);
    for (const Probe& probe : exact_log(later, 130 * tsc_hz, 140 * tsc_hz).probes) log.probes.push_back(probe);
    log.offsets.push_back(later);
    const auto fit = fit_tsc_offsets(log, {100 * tsc_hz, 0}, 1, tsc_hz);
    ASSERT_TRUE(fit);
    EXPECT_EQ(StockReader{fit->cpus[0]}.host_time(110 * tsc_hz - 1), 110 * tsc_hz - 1);
    EXPECT_EQ(StockReader{fit->cpus[0]}.host_time(110 * tsc_hz), 130 * tsc_hz);
}

TEST(GuestClock, DropsAnOffsetThatTheProbesContradict) {
    ClockLog log = exact_log({.offset = 4000}, 100 * tsc_hz, 110 * tsc_hz);
    const HostClock host{tsc_hz / 1000};
    EXPECT_EQ(fit_guest_clock(log, host, TraceClock::tsc, 1, log.probes[0].guest, true).method, "tsc-offset");
    log.offsets[0].offset += 10'000'000;
    const GuestClock clock = fit_guest_clock(log, host, TraceClock::tsc, 1, log.probes[0].guest, true);
    EXPECT_EQ(clock.method, "round-trip");
    EXPECT_LE(host.to_ns(StockReader{clock.cpus[0]}.miss(105 * tsc_hz + 4000, 105 * tsc_hz)),
              static_cast<uint64_t>(clock.error_ns));
}

TEST(GuestClock, WithoutProbesIsNone) {
    const GuestClock clock = fit_guest_clock({}, {}, TraceClock::mono_raw, 1, 0, false);
    EXPECT_EQ(clock.method, "none");
    EXPECT_LT(clock.error_ns, 0);
}

TEST(TimeShift, FiftyPpmOverADayDoesNotOverflowTheStockReader) {
    constexpr uint64_t day = 86400 * second;
    const StockReader reader{{{second, 1000 * second}, {second + day, 1000 * second + day + day / 20000}}};
    EXPECT_EQ(reader.host_time(second + day), 87'404'320'000'000U);
    for (uint64_t elapsed = 0; elapsed <= day; elapsed += 7'777'780'000) {
        ASSERT_LE(reader.miss(second + elapsed, 1000 * second + elapsed + elapsed / 20000), 1U) << elapsed;
    }
    EXPECT_EQ(reader.host_time(2 * day), 87'404'320'000'000 + day - second) << "flat beyond the last knot";
}

TEST(RoundTrip, FollowsFiftyPpmForADay) {
    std::mt19937 random{3};
    const auto guest_time = [](uint64_t host) { return host - 900 * second + host / 20000; };
    ClockLog log;
    add_probes(log, 1000 * second, 87400 * second, 2 * second, random, guest_time);
    const auto fit = fit_round_trips(log, {log.probes[0].guest, 0}, {}, 64);
    ASSERT_TRUE(fit);
    EXPECT_EQ(fit->jumps, 0U);
    EXPECT_LT(fit->error, 250'000U);
    const StockReader reader{fit->cpus[0]};
    for (uint64_t host = 1000 * second; host < 87400 * second; host += 9'999'980'000)
        ASSERT_LE(reader.miss(guest_time(host), host), fit->error);
}

TEST(RoundTrip, StatedErrorCoversTheRealOneForAnyClock) {
    for (unsigned seed = 0; seed < 300; ++seed) {
        std::mt19937 random{seed};
        const uint64_t start = 100 * second + (uint64_t{random()} << 27);
        const uint64_t origin = 100 * second + (uint64_t{random()} << 27);
        const long double rate =
            1 + std::uniform_real_distribution{-1.0, 1.0}(random) * (seed % 3 == 0 ? 1.9e-3 : 1e-4);
        const auto guest_time = [&](uint64_t host) {
            return origin + static_cast<int64_t>(rate * static_cast<int64_t>(host - start));
        };
        const uint64_t length = (1 + random() % 200) * second / 2;
        ClockLog log;
        add_probes(log, start, start + length, second / 2, random, guest_time);

        const uint64_t first = start - random() % 5 * second;
        const uint64_t last = start + length + second / 2;
        const auto fit = fit_round_trips(log, {guest_time(first), guest_time(last)}, {}, 64);
        ASSERT_TRUE(fit) << "seed " << seed;
        const StockReader reader{fit->cpus[0]};
        uint64_t previous = 0;
        for (uint64_t host = first; host <= last; host += (last - first) / 200) {
            ASSERT_LE(reader.miss(guest_time(host), host), fit->error + 2) << "seed " << seed;
            ASSERT_GE(reader.host_time(guest_time(host)), std::exchange(previous, reader.host_time(guest_time(host))))
                << "seed " << seed;
        }
    }
}

TEST(RoundTrip, IsNeverInterpolatedAcrossAPause) {
    for (const bool announced : {false, true}) {
        std::mt19937 random{5};
        ClockLog log;
        add_probes(log, 100 * second, 110 * second, second / 2, random, [](uint64_t host) { return host; });
        add_probes(log, 3710 * second + second / 4, 3720 * second, second / 2, random,
                   [](uint64_t host) { return host - 3600 * second; });
        if (announced) log.pauses = {110 * second + second / 4};
        const auto fit = fit_round_trips(log, {100 * second, 0}, {}, 64);
        ASSERT_TRUE(fit);
        const StockReader reader{fit->cpus[0]};
        EXPECT_EQ(fit->jumps, 1U);
        ASSERT_EQ(fit->unbounded.size(), 1U);
        EXPECT_NEAR(fit->unbounded[0].first, 110e9, 1e8);
        EXPECT_NEAR(fit->unbounded[0].last, 3710.25e9, 1e8);
        EXPECT_LT(fit->error, 250'000U);
        EXPECT_LE(reader.miss(110'240'000'000, 110'240'000'000), fit->error);
        EXPECT_LE(reader.miss(110'260'000'000, 3710'260'000'000), fit->error);
    }
}

TEST(RoundTrip, FollowsAClockThatWasBadlyCalibrated) {
    for (const double rate : {0.88, 2.7}) {
        std::mt19937 random{4};
        const auto guest_time = [rate](uint64_t host) {
            return static_cast<uint64_t>(rate * static_cast<double>(host));
        };
        ClockLog log;
        add_probes(log, 100 * second, 140 * second, second / 2, random, guest_time);
        const auto fit = fit_round_trips(log, {log.probes[0].guest, 0}, {}, 64);
        ASSERT_TRUE(fit);
        EXPECT_LT(fit->error, 250'000U);
        EXPECT_LE(StockReader{fit->cpus[0]}.miss(guest_time(123 * second), 123 * second), fit->error);
    }
}

TEST(RoundTrip, RandomReadingsFitNoClock) {
    std::mt19937 random{6};
    ClockLog log;
    add_probes(log, second, 20 * second, second / 2, random, [&](uint64_t) { return uint64_t{random()} << 32; });
    EXPECT_FALSE(fit_round_trips(log, {}, {}, 64));
}

// An arm64 host, whose wall clock NTP slews and an administrator steps, and its guest with ptp_kvm.
class PtpKvm : public testing::Test {
protected:
    [[nodiscard]] uint64_t lead_at(uint64_t host) const {
        return 1'800'000'000 * second + std::llround(slew * static_cast<double>(host)) + (host >= step_at ? step : 0);
    }

    WallLead measure_lead(uint64_t host) { return {lead_at(host) - 40 + random() % 81, 40}; }

    // Probes for the times from `from` to `to`, with `lie()` added to each wall time.
    void probe(uint64_t from, uint64_t to, auto lie) {
        ClockLog plain;
        add_probes(plain, from, to, second / 2, random, [](uint64_t host) { return host; });
        for (Probe each : plain.probes) {
            const uint64_t host = std::exchange(each.guest, each.guest - behind);
            log.probes.push_back(with_wall_time(each, host + lead_at(host) + lie(), measure_lead(each.sent),
                                                measure_lead(each.received)));
        }
    }
    void probe(uint64_t from, uint64_t to) {
        probe(from, to, [] { return 0; });
    }

    [[nodiscard]] GuestClock fit() const {
        return fit_guest_clock(log, {}, TraceClock::mono_raw, 2, log.probes[0].guest, true);
    }

    // The furthest that the map is off for these host times.
    [[nodiscard]] int64_t worst_miss(const GuestClock& clock, uint64_t from, uint64_t to) const {
        const StockReader reader{clock.cpus.at(1)};
        uint64_t worst = 0;
        for (uint64_t part = 0; part <= 500; ++part) {
            const uint64_t host = from + (to - from) * part / 500;
            worst = std::max(worst, reader.miss(host - behind, host));
        }
        return static_cast<int64_t>(worst);
    }

    std::mt19937 random{7};
    ClockLog log;
    uint64_t behind = 60 * second;  // the guest's clock, from the host's
    double slew = 0;
    uint64_t step_at = 0;
    int64_t step = 0;
};

TEST_F(PtpKvm, IsWithinItsErrorAndAMicrosecondWhateverTheWallClockDoes) {
    for (unsigned seed = 0; seed < 200; ++seed) {
        random.seed(seed);
        log = {};
        const uint64_t start = 100 * second + (uint64_t{random()} << 16);
        const uint64_t end = start + (2 + random() % 200) * second / 2;
        slew = std::uniform_real_distribution{-500e-6, 500e-6}(random);
        // Within a round trip, on either side of the guest's reading, and from less than a round trip to half a day.
        step_at = start + random() % 3 * second / 2 + random() % 40'000 - 20'000;
        step = (int64_t{1} << (10 + random() % 36)) * (seed % 2 == 0 ? 1 : -1);
        probe(start, end);

        const GuestClock clock = fit();
        ASSERT_EQ(clock.method, "ptp-kvm") << "seed " << seed;
        ASSERT_THAT(clock.remarks, testing::IsEmpty()) << "seed " << seed;
        ASSERT_LE(worst_miss(clock, start, end), clock.error_ns) << "seed " << seed;
        ASSERT_LT(clock.error_ns, 1000) << "seed " << seed;
    }
}

TEST_F(PtpKvm, FollowsAPauseThatStopsTheGuestsCounter) {
    for (const uint64_t pause : {uint64_t{30'000}, 3600 * second}) {
        log = {.pauses = {110 * second + second / 4}};
        probe(100 * second, 110 * second);
        behind += pause;
        probe(110 * second + second / 2 + pause, 120 * second + pause);

        const GuestClock clock = fit();
        EXPECT_EQ(clock.method, "ptp-kvm");
        EXPECT_LT(clock.error_ns, 1000);
        EXPECT_LE(worst_miss(clock, 110'251'000'000 + pause, 120 * second + pause), clock.error_ns);
        behind -= pause;
        EXPECT_LE(worst_miss(clock, 100 * second, 110'249'000'000), clock.error_ns);
    }
}

TEST_F(PtpKvm, FollowsAGuestThatCountsAtAnotherRate) {
    probe(100 * second, 200 * second);
    const auto guest_time = [](uint64_t nominal) { return nominal + nominal / 10'000; };
    for (Probe& each : log.probes) each.guest = guest_time(each.guest);

    const GuestClock clock = fit();
    EXPECT_EQ(clock.method, "ptp-kvm");
    EXPECT_LE(StockReader{clock.cpus[0]}.miss(guest_time(173 * second - behind), 173 * second), clock.error_ns);
}

TEST_F(PtpKvm, StatesTheErrorOfRoundTripsWhereWallTimesHaveCeased) {
    probe(100 * second, 110 * second);
    add_probes(log, 111 * second, 400 * second, second / 2, random, [this](uint64_t host) { return host - behind; });

    const GuestClock clock = fit();
    EXPECT_GT(clock.error_ns, 10'000);
    EXPECT_LE(worst_miss(clock, 100 * second, 400 * second), clock.error_ns);
}

TEST_F(PtpKvm, GivesWayToRoundTripsIfTheGuestLies) {
    const std::vector<std::function<uint64_t()>> lies{
        [] { return 1'000'000; }, [] { return uint64_t{1} << 63; },
        [this] { return log.probes.size() == 9 ? -second : 0; },
        [this] { return random() % 30'000 - 15'000; },  // within every round trip, but like no clock
    };
    for (const auto& lie : lies) {
        log = {};
        probe(100 * second, 120 * second, lie);

        const GuestClock clock = fit();
        EXPECT_EQ(clock.method, "round-trip");
        EXPECT_THAT(clock.remarks, testing::ElementsAre(testing::HasSubstr("contradict the guest's ptp_kvm")));
        EXPECT_LE(worst_miss(clock, 100 * second, 120 * second), clock.error_ns);
    }
}

TEST(TscScale, StaysWithinWhatTheStockReaderCanApply) {
    for (const uint64_t khz : {100'000, 1'999'999, 2'445'412, 5'800'000}) {
        const auto scale = tracedat::TscScale::from_khz(khz);
        EXPECT_LT(scale.mult, 1U << 31);
        EXPECT_LE(scale.shift, 32U);
        EXPECT_NEAR(static_cast<double>(scale.to_ns(khz * 1000 * 1000)), 1e12, 1000);
    }
}

}  // namespace
}  // namespace vtrace::daemon
