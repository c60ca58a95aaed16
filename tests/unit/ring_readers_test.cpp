#include "daemon/host/ring_readers.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "common/format/page_builder.h"
#include "tests/unit/support.h"

namespace vtrace::daemon {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t cpus = 16;
constexpr uint64_t pages_each = 200;

// Files stand in for the rings. Each page has one long event, and its number for its time.
class Draining : public testing::Test {
protected:
    Draining() {
        PageBuilder builder{{}};
        for (uint64_t page = 0; page < pages_each; ++page) builder.add(page, std::string(3000, '\0'));
        const std::string pages = builder.take(true);
        rings.reserve(cpus);
        for (uint32_t cpu = 0; cpu < cpus; ++cpu) {
            scratch.put(fmt::format("per_cpu/cpu{}/trace_pipe_raw", cpu), pages);
            all.push_back(&rings.emplace_back(scratch.path, cpu, PageGeometry{}));
        }
    }

    ScratchDirectory scratch;
    std::vector<ftrace::Ring> rings;
    std::vector<ftrace::Ring*> all;
};

TEST_F(Draining, SlowWorkIsSharedAndEachCpusPagesStayInOrder) {
    std::mutex mutex;
    std::set<std::thread::id> threads;
    std::vector<std::vector<uint64_t>> taken(cpus);
    RingReaders readers{ThreadEventDecoder{}, cpus, [&](uint32_t cpu, std::string_view pages, auto) {
                            std::this_thread::sleep_for(1ms);
                            const std::scoped_lock lock{mutex};
                            threads.insert(std::this_thread::get_id());
                            for (size_t at = 0; at < pages.size(); at += PageGeometry{}.page_size)
                                taken[cpu].push_back(PageHeader::read(&pages[at], {}).time);
                        }};

    EXPECT_TRUE(readers.drain(all, GiB));
    EXPECT_FALSE(readers.drain(all, GiB));

    std::vector<uint64_t> in_order(pages_each);
    std::iota(in_order.begin(), in_order.end(), 0);
    EXPECT_THAT(taken, testing::Each(in_order));
    EXPECT_EQ(threads.size() > 1, std::thread::hardware_concurrency() > 1);
}

TEST_F(Draining, AFailureOnAnyThreadReachesTheCaller) {
    RingReaders readers{ThreadEventDecoder{}, cpus, [](uint32_t cpu, auto, auto) {
                            std::this_thread::sleep_for(1ms);
                            if (cpu == 1) throw Error{Errc::no_space, "The disk is full."};
                        }};

    EXPECT_THROW(readers.drain(all, GiB), Error);
}

}  // namespace
}  // namespace vtrace::daemon
