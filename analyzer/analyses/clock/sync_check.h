// The causal test of a clock sync: a guest event can happen only while its vCPU runs.
//
// Each event rules out the shifts that would move it into a time when its vCPU is known not to run. An event is judged
// once the stream is `reach` past it, so only that much history is held.
#pragma once

#include "analyzer/engine/pass.h"

namespace vtrace {

// Shifts of the guest's times, both ends included.
struct ShiftRange {
    Time low = 0;
    Time high = 0;

    [[nodiscard]] Time distance() const { return std::max({low, -high, Time{0}}); }
};

struct SyncResult {
    enum class Verdict { good, approximate, failed, unverified, missing };

    std::string guest;
    Manifest::Clock clock;  // the weakest among the guest's files
    uint64_t placed = 0;
    uint64_t misplaced = 0;
    uint64_t unjudged = 0;
    Time first_misplaced = 0;
    Time worst = 0;                      // the furthest that an event lies from a time when its vCPU could run
    Time worst_bounded = 0;              // the same, of those for which the stated error is meant to hold
    std::optional<ShiftRange> feasible;  // the one nearest to no shift
    Verdict verdict = Verdict::unverified;
};

class SyncCheck : private VcpuObserver {
public:
    static constexpr Time reach = 100'000'000;

    // Judges the guests' events within the window, by all that the recording shows around them.
    explicit SyncCheck(Pass& pass);
    SyncCheck(const SyncCheck&) = delete;
    SyncCheck& operator=(const SyncCheck&) = delete;

    // After the pass.
    std::vector<SyncResult> finish();

private:
    // Intervals in order, of which the oldest are dropped in batches.
    struct History {
        std::vector<Interval> intervals;
        size_t first = 0;
        mutable size_t last_found = 0;  // where the next search starts

        void add(Interval interval);
        void cut_at(Time time);
        [[nodiscard]] std::vector<Interval>::const_iterator first_ending_after(Time time) const;
        [[nodiscard]] bool covers(Time time) const;
    };
    struct Past {
        History running;
        History stopped;
    };
    struct Guest {
        SyncResult result;
        std::vector<ShiftRange> feasible{{-reach, reach}};
        int64_t effort_left = 1 << 22;
    };
    struct Pending {
        Time time;
        const Vcpu* vcpu;
        uint32_t guest;
    };

    void vcpu_was(const Vcpu& vcpu, State state, Interval when) override;
    void vcpu_found_running(const Vcpu& vcpu, Time since) override;
    // `vcpu` is null where the host's side of the event's CPU is not known.
    void add(const Event& event, const Vcpu* vcpu);
    void judge_until(Time time);
    void judge(const Pending& event);
    [[nodiscard]] Time depth_in_gap(const Pending& event, const History& stopped) const;
    void narrow(Guest& guest, const Pending& event, const History& stopped);

    const VcpuTracker& tracker_;
    std::vector<Guest> guests_;
    std::vector<uint32_t> guest_of_machine_;
    std::vector<Past> past_;  // by vCPU
    std::deque<Pending> pending_;
    std::vector<ShiftRange> scratch_;
};

}  // namespace vtrace
