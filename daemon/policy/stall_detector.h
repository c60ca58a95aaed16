// Finds stalls in the host's events as they come. A stall is what it is in a report: one interval in which a vCPU is
// ready and does not run, or is blocked, or is stopped.
#pragma once

#include <map>
#include <unordered_map>

#include "daemon/clock/host_clock.h"
#include "daemon/host/thread_events.h"

namespace vtrace::daemon {

struct Stall {
    enum class Kind : uint8_t { ready, blocked, paused, silent, crashed };

    std::string uuid;
    int32_t pid = 0;  // of the VM's process
    Kind kind = Kind::ready;
    int64_t begin_ns = 0;  // on the host's clock
    int64_t end_ns = 0;    // so far, if it is not over
    bool is_over = true;

    [[nodiscard]] int64_t length_ns() const { return end_ns - begin_ns; }
    // To tell the worse of two: its length, except that a crash is worse than any wait.
    [[nodiscard]] int64_t harm_ns() const { return kind == Kind::crashed ? INT64_MAX / 4 : length_ns(); }
};

constexpr std::string_view name_of(Stall::Kind kind) {
    return std::array{"ready", "blocked", "paused", "silent", "crashed"}[static_cast<size_t>(kind)];
}

class StallDetector {
public:
    struct Owner {
        std::string uuid;
        int32_t pid = 0;

        bool operator==(const Owner&) const = default;
    };

    // Stalls under `shortest_ns` are left out.
    StallDetector(HostClock clock, int64_t shortest_ns) : clock_{clock}, shortest_ns_{shortest_ns} {}

    // The vCPU threads to follow, by id.
    void follow(const std::map<int32_t, Owner>& threads);
    // One CPU's events, in order.
    void add(std::span<const ThreadEvent> events);
    // To be called when every CPU's events up to this host time have been added. Returns the stalls that have ended
    // since the last call, and those that still last.
    std::vector<Stall> advance(uint64_t until);

private:
    struct Vcpu {
        Owner owner;
        bool on_cpu = false;
        bool in_vmm = false;
        bool was_woken_on_cpu = false;
        std::optional<Stall::Kind> stall;
        uint64_t since = 0;
    };
    struct Followed {
        Vcpu vcpu;
        std::vector<ThreadEvent> pending;  // sorting each thread's is far less work than sorting all
    };

    void apply(Vcpu& vcpu, const ThreadEvent& event, std::vector<Stall>& found) const;
    void report(const Vcpu& vcpu, uint64_t end, bool is_over, std::vector<Stall>& found) const;

    HostClock clock_;
    int64_t shortest_ns_;
    std::unordered_map<int32_t, Followed> vcpus_;
    uint64_t lost_until_ = 0;  // 0 unless events were lost since the last advance()
};

}  // namespace vtrace::daemon
