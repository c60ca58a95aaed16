// bench-host-rings DIRECTORY CPUS EVENTS_A_SECOND THREAD...
//
// Stands in for the rings of a large host. Each is a FIFO that gets a tenth of its size at a time, as a ring wakes its
// reader. What does not fit is lost. The THREADs are the vCPUs.
//
// It prints a line when the FIFOs exist. For each number that it reads, it then sends for so many milliseconds, and
// prints how many events it sent and lost.
#include <fmt/core.h>
#include <sys/stat.h>

#include <iostream>
#include <random>
#include <thread>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/format/event_layout.h"
#include "common/format/page_builder.h"
#include "common/format/page_records.h"
#include "common/ftrace/ring.h"
#include "common/ftrace/tracefs.h"
#include "daemon/clock/host_clock.h"

namespace vtrace::daemon {
namespace {

constexpr size_t page_size = PageGeometry{}.page_size;
// A quarter of what vtraced gives each of 256 CPUs. The kernel allows a user only so much in pipes.
constexpr size_t ring_bytes = 512 * KiB;

// An event of this kernel, of which only some 32-bit fields are not zero.
class Kind {
public:
    Kind(const char* event, size_t size, std::initializer_list<std::string_view> fields) : size_{size} {
        const auto layout = find_layout(read_file(ftrace::tracefs_root() / "events" / event / "format"), fields);
        if (!layout) throw Error{Errc::failed, fmt::format("{} has other fields here.", event)};
        layout_ = *layout;
    }

    [[nodiscard]] std::string with(std::initializer_list<int32_t> values) const {
        std::string event(size_, '\0');
        store<uint16_t>(event.data(), layout_.id);
        for (size_t index = 0; const int32_t value : values) store(&event[layout_.offsets[index++]], value);
        return event;
    }

private:
    size_t size_;
    EventLayout layout_;
};

// Pages in which two vCPUs take turns, with a few exits each. Their times begin at 0.
std::string make_batch(size_t size, uint64_t ticks_apart, std::array<int32_t, 2> threads) {
    static const Kind entry{"kvm/kvm_entry", 36, {"common_pid", "rip"}};
    static const Kind exit{"kvm/kvm_exit", 72, {"common_pid", "exit_reason", "guest_rip", "isa"}};
    static const Kind change{"sched/sched_switch", 64, {"common_pid", "prev_pid", "next_pid"}};
    std::minstd_rand random{static_cast<uint32_t>(threads[0])};
    PageBuilder builder{{}};
    uint64_t count = 0;
    const auto add = [&](const std::string& event) {
        builder.add(count++ * ticks_apart + random() % ticks_apart, event);
    };
    std::string pages;
    while (pages.size() + page_size < size) {
        for (int turn = 0; turn < 2; ++turn, std::swap(threads[0], threads[1])) {
            for (int exits = 0; exits < 3; ++exits) {
                const auto address = static_cast<int32_t>(random() % 64 * 4099);
                add(entry.with({threads[0], address}));
                add(exit.with({threads[0], 0x7c, address, 2}));
            }
            add(change.with({threads[0], threads[0], threads[1]}));
        }
        pages += builder.take(false);
    }
    return pages + builder.take(true);
}

uint64_t count_events(std::string_view pages) {
    uint64_t count = 0;
    for (; !pages.empty(); pages.remove_prefix(page_size)) {
        for (auto records = PageRecords::of(pages.data(), {}); records.next() == PageRecords::Found::event;) ++count;
    }
    return count;
}

struct FakeRing {
    Fd fifo;
    std::string batch;
    uint64_t events = 0;  // in the batch
    uint64_t begin = 0;   // its time

    // Returns how many events were lost.
    uint64_t send(uint64_t time) {
        for (size_t at = 0; at < batch.size(); at += page_size)
            store(&batch[at], load<uint64_t>(&batch[at]) - begin + time);
        begin = time;
        const ssize_t taken = std::max<ssize_t>(::write(fifo.get(), batch.data(), batch.size()), 0);
        return count_events(std::string_view{batch}.substr(taken));
    }
};

void simulate(const fs::path& directory, uint32_t cpus, uint64_t rate, std::span<int32_t> threads) {
    const HostClock clock = HostClock::detect();
    const std::chrono::nanoseconds apart{1'000'000'000ULL * cpus / rate};
    std::vector<FakeRing> rings(cpus);
    for (size_t cpu = 0; cpu < cpus; ++cpu) {
        const fs::path path = directory / fmt::format("cpu{}", cpu) / "trace_pipe_raw";
        fs::create_directories(path.parent_path());
        check(::mkfifo(path.c_str(), 0600), "make a FIFO");
        FakeRing& ring = rings[cpu];
        ring.fifo = open_file(path, O_RDWR | O_NONBLOCK);
        check(::fcntl(ring.fifo.get(), F_SETPIPE_SZ, ring_bytes), "enlarge a FIFO");
        ring.batch = make_batch(ring_bytes * ftrace::wake_percent / 100, clock.ticks(apart),
                                {threads[2 * cpu % threads.size()], threads[(2 * cpu + 1) % threads.size()]});
        ring.events = count_events(ring.batch);
    }
    std::cout << '\n' << std::flush;

    const auto round = apart * std::ranges::max_element(rings, {}, &FakeRing::events)->events;
    for (int milliseconds = 0; std::cin >> milliseconds;) {
        const auto began = SteadyClock::now();
        const uint64_t first_time = clock.now();
        uint64_t sent = 0;
        uint64_t lost = 0;
        for (uint64_t turn = 0; round * turn / cpus < std::chrono::milliseconds{milliseconds}; ++turn) {
            const auto offset = round * turn / cpus;
            std::this_thread::sleep_until(began + offset + round);
            sent += rings[turn % cpus].events;
            lost += rings[turn % cpus].send(first_time + clock.ticks(offset));
        }
        const std::chrono::duration<double> took = SteadyClock::now() - began - round;
        std::cout << sent << ' ' << lost << ' ' << took.count() << '\n' << std::flush;
    }
}

}  // namespace
}  // namespace vtrace::daemon

int main(int argc, char** argv) {
    std::vector<int32_t> numbers;
    for (int index = 2; index < argc; ++index) numbers.push_back(vtrace::to_number<int32_t>(argv[index]).value_or(0));
    if (numbers.size() < 4 || std::ranges::min(numbers) <= 0) {
        vtrace::print_error("bench-host-rings", "Usage: DIRECTORY CPUS EVENTS_A_SECOND THREAD...");
        return 2;
    }
    vtrace::daemon::simulate(argv[1], numbers[0], numbers[1], std::span{numbers}.subspan(2));
}
