// The parts of recording on Xen that need no Xen.
#include <cmath>
#include <random>

#include "common/base/bytes.h"
#include "daemon/clock/guest_clock.h"
#include "daemon/domain/channel_xml.h"
#include "daemon/domain/domain.h"
#include "daemon/hypervisor/xen/xen.h"
#include "daemon/hypervisor/xen/xentrace_feed.h"
#include "daemon/store/part.h"
#include "daemon/store/seal.h"
#include "tests/unit/support.h"

namespace vtrace::daemon {
namespace {

using testing::HasSubstr;

constexpr uint64_t second = 1'000'000'000;
constexpr uint64_t began = 500 * second;
constexpr HostClock one_gigahertz{1'000'000};

std::string window(uint32_t cpu, size_t size) {
    return Encoder{}.put<uint32_t>(0x2001f003).put<uint32_t>(cpu).put<uint32_t>(size).bytes + std::string(size, 'r');
}

TEST(XentraceOutput, IsCutOnlyBetweenWindows) {
    const std::string output = window(0, 16) + window(1, 40);
    for (size_t size = 0; size <= output.size(); ++size)
        EXPECT_EQ(whole_windows(output.substr(0, size)), size == 80 ? 80U : size >= 28 ? 28U : 0U);
    EXPECT_THAT(complaint_of([] { whole_windows("Usage: xentrace [OPTION...]"); }), HasSubstr("unknown format"));
}

// Bursts of four probes twice a second, with delays of 0.5 to 2 ms each way.
GuestClock fit_xen_guest(uint64_t duration, uint32_t cpus, auto guest_time, Span silence = {}) {
    std::mt19937 random{3};
    std::uniform_int_distribution<uint64_t> delay{500'000, 2'000'000};
    ClockLog log{.offsets = {{.guessed = 1}}};
    for (uint64_t burst = began; burst <= began + duration; burst += second / 2) {
        if (burst > silence.first && burst < silence.last) continue;
        for (uint64_t at = burst; at < burst + second / 50; at += second / 200)
            log.probes.push_back({at - delay(random), at + delay(random), guest_time(at), 0});
    }
    return fit_guest_clock(log, one_gigahertz, ftrace::TraceClock::tsc, cpus, guest_time(began), true);
}

TEST(XenClock, ANativeTscIsExact) {
    const GuestClock clock = fit_xen_guest(10 * second, 2, [](uint64_t host) { return host; });
    EXPECT_EQ(clock.method, "tsc-offset");
    EXPECT_EQ(clock.error_ns, 0);
    EXPECT_EQ(clock.guest_time(began + 12345), began + 12345);
}

TEST(XenClock, TheErrorCoversAnEmulatedTscThatWandersBySevenMilliseconds) {
    const auto guest_time = [](uint64_t host) {
        return host - 400 * second + static_cast<int64_t>(7e6 * std::sin(static_cast<double>(host) / second));
    };
    // The longer recording has more probes than its map has room for.
    for (const uint64_t duration : {20 * second, 600 * second}) {
        const GuestClock clock = fit_xen_guest(duration, 256, guest_time);
        int64_t worst = 0;
        for (uint64_t host = began + second / 100; host < began + duration; host += second / 100)
            worst = std::max(worst, std::abs(static_cast<int64_t>(clock.guest_time(host) - guest_time(host))));
        EXPECT_EQ(clock.method, "round-trip");
        EXPECT_LE(worst, clock.error_ns);
        EXPECT_LT(clock.error_ns, 20'000'000);
        EXPECT_THAT(clock.remarks, testing::IsEmpty());
    }
}

TEST(XenClock, WhereAStarvedGuestDidNotAnswerTheErrorIsSaidToBeUnbounded) {
    const Span silence{began + 5 * second, began + 9 * second};
    // It runs ahead and falls back, which no probe sees.
    const auto guest_time = [silence](uint64_t host) {
        const uint64_t inside = std::clamp(host, silence.first + second, silence.last - second);
        return host - 400 * second + std::min(inside - silence.first - second, silence.last - second - inside) / 4;
    };

    const GuestClock clock = fit_xen_guest(20 * second, 2, guest_time, silence);

    ASSERT_EQ(clock.unbounded.size(), 1U);
    EXPECT_NEAR(clock.unbounded[0].first, silence.first, 1e8);
    EXPECT_NEAR(clock.unbounded[0].second, silence.last, 1e8);
    EXPECT_THAT(clock.remarks,
                testing::ElementsAre(testing::MatchesRegex(".*cannot be bounded from 50[45].* to 509.*")));
    const uint64_t middle = began + 7 * second;
    EXPECT_GT(guest_time(middle) - clock.guest_time(middle), static_cast<uint64_t>(clock.error_ns));
}

std::string xen_domain_named(const std::string& name) {
    return "<domain type='xen' id='4'><name>" + name + "</name><devices/></domain>";
}

TEST(XenChannels, AreSetUpButNeverHotPlugged) {
    const auto xen = make_xen("/nowhere");
    const std::string bare = xen_domain_named("g");
    const std::string wired = with_changes(bare, xen->channel_setup(bare, {}).changes);
    EXPECT_EQ(parse_domain(wired).wiring.kind(), "socket");
    EXPECT_THAT(wired, Not(HasSubstr("virtio")));
    EXPECT_THAT(with_changes(wired, no_channels(wired)), Not(HasSubstr("channel")));
    EXPECT_FALSE(xen->can_attach_channels());
    EXPECT_THAT(complaint_of([&] { std::ignore = xen->channel_setup(xen_domain_named("a,b"), {}); }),
                HasSubstr("no comma"));
}

class BytesPart : public testing::Test {
protected:
    // Returns all that was appended.
    std::string record(SpoolLimits limits) {
        StoreMeter meter;
        Spool spool{scratch.path / "spool", limits, {}, meter, {}};
        append_session_info(scratch.path, {.guests = {"g"}, .started_usec = 1});
        Part part{spool, {.name = "xen", .kind = PartKind::hypervisor, .facts = {{"tsc_khz", 7}}}};
        part.begin_bytes("raw.bin");
        std::string all;
        for (uint32_t n = 0; n < 3000; ++n) {
            part.append(window(n, 1001));
            all += window(n, 1001);
        }
        return all;
    }

    Manifest::Machine finish() { return seal(scratch.path, {.ended_usec = 2, .ended_by = "stop"}).machines.at(0); }

    ScratchDirectory scratch;
};

TEST_F(BytesPart, IsSealedUnchangedWithItsFacts) {
    const std::string all = record({.max_bytes = GiB});
    const Manifest::Machine machine = finish();
    EXPECT_EQ(machine.bytes, all.size());
    EXPECT_EQ(machine.facts.at("tsc_khz"), 7);
    EXPECT_TRUE(read_file(scratch.path / machine.file) == all);
}

TEST_F(BytesPart, InAFlightRecorderKeepsTheNewestWholePieces) {
    const std::string all = record({.max_bytes = GiB, .keep_bytes = MiB});
    const std::string kept = read_file(scratch.path / finish().file);
    EXPECT_TRUE(all.ends_with(kept));
    EXPECT_THAT(kept.size(), testing::AllOf(testing::Gt(MiB / 2), testing::Le(MiB)));
    EXPECT_EQ(whole_windows(kept), kept.size());
}

TEST_F(BytesPart, StopsAtTheSessionsLimit) { EXPECT_THROW(record({.max_bytes = MiB}), LimitReached); }

}  // namespace
}  // namespace vtrace::daemon
