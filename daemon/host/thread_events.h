// The little that the daemon reads of the host kernel's own events: which thread gets and loses a CPU. It must never be
// given a guest's pages.
#pragma once

#include <array>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/format/event_layout.h"
#include "common/format/page.h"

namespace vtrace::daemon {

struct ThreadEvent {
    enum Kind : uint8_t {
        woken,
        got_cpu,
        // The ways of losing it.
        preempted,
        slept,
        blocked,  // uninterruptibly
        stopped,  // by a signal or a debugger
        exited,
        // Of a KVM vCPU.
        called_vmm,   // it returns from KVM for an emulated device
        left_vmm,     // it enters the guest, or returns for another reason
        events_lost,  // on this CPU, before this time; there is no thread
    };

    uint64_t time = 0;  // on the host's clock
    int32_t tid = 0;
    Kind kind = woken;
    const char* name = nullptr;  // in a switch: `name_size` bytes within the page

    static constexpr size_t name_size = 16;
};

class ThreadEventDecoder {
public:
    // Knows no event.
    ThreadEventDecoder() = default;
    explicit ThreadEventDecoder(PageGeometry geometry);

    // Who has a CPU, as far as its pages have been decoded.
    struct Holder {
        int32_t tid = -1;  // if unknown
        uint64_t since = 0;
    };

    // Of one CPU. The result lasts until the next call. A thread that shows up on it without a switch is taken to have
    // got it at the last one, as in a report.
    std::span<const ThreadEvent> decode(std::string_view pages, Holder& holder);

private:
    void decode_event(const char* data, uint64_t time, Holder& holder);

    PageGeometry geometry_;
    EventLayout switch_;
    EventLayout waking_;
    EventLayout entry_;
    EventLayout userspace_exit_;
    std::vector<ThreadEvent> events_;
};

// The names of the threads that ran, for a trace file. The kernel can keep such a list itself, but it does that in
// every context switch.
class ThreadNames {
public:
    void learn(std::span<const ThreadEvent> events);
    // Lines of "TID NAME" for what is new since the last call.
    std::string take() { return std::exchange(lines_, {}); }

private:
    struct Known {
        int32_t tid = 0;
        std::array<char, ThreadEvent::name_size> name{};
    };

    std::vector<Known> known_{8192};  // by the low bits of the id; one that is displaced is merely told again
    std::string lines_;
};

}  // namespace vtrace::daemon
