#include "daemon/policy/stall_detector.h"

#include <algorithm>

namespace vtrace::daemon {

void StallDetector::follow(const std::map<int32_t, Owner>& threads) {
    std::erase_if(vcpus_, [&](const auto& entry) {
        const auto found = threads.find(entry.first);
        return found == threads.end() || found->second != entry.second.vcpu.owner;
    });
    for (const auto& [tid, owner] : threads) vcpus_.try_emplace(tid, Followed{{owner}});
}

void StallDetector::add(std::span<const ThreadEvent> events) {
    const ThreadEvent* latest = nullptr;
    for (const ThreadEvent& event : events) {
        if (event.kind == ThreadEvent::events_lost) lost_until_ = std::max(lost_until_, event.time);
        // Nearly all of a busy vCPU's events are entries into the guest, and only the first of a run says anything.
        if (event.kind == ThreadEvent::left_vmm && latest && latest->tid == event.tid && latest->kind == event.kind)
            continue;
        latest = &event;
        if (const auto known = vcpus_.find(event.tid); known != vcpus_.end())
            known->second.pending.push_back({event.time, event.tid, event.kind});
    }
}

std::vector<Stall> StallDetector::advance(uint64_t until) {
    const uint64_t lost_until = std::exchange(lost_until_, 0);
    std::vector<Stall> found;
    for (auto& [tid, followed] : vcpus_) {
        auto& [vcpu, pending] = followed;
        // The end of any wait may be among the lost events.
        if (lost_until > 0) vcpu = {vcpu.owner};
        if (!std::ranges::is_sorted(pending, {}, &ThreadEvent::time))
            std::ranges::stable_sort(pending, {}, &ThreadEvent::time);
        const auto later = std::ranges::upper_bound(pending, until, {}, &ThreadEvent::time);
        const auto first = std::ranges::lower_bound(pending, lost_until, {}, &ThreadEvent::time);
        for (auto event = first; event < later; ++event) apply(vcpu, *event, found);
        pending.erase(pending.begin(), std::max(first, later));
        report(vcpu, until, false, found);
    }
    std::ranges::stable_sort(found, {}, &Stall::end_ns);
    return found;
}

void StallDetector::apply(Vcpu& vcpu, const ThreadEvent& event, std::vector<Stall>& found) const {
    // A thread is often woken before it has gone to sleep.
    if (event.kind == ThreadEvent::woken && (vcpu.on_cpu || vcpu.stall == Stall::Kind::ready)) {
        vcpu.was_woken_on_cpu = vcpu.on_cpu;
        return;
    }
    // It may then still leave its CPU as if to sleep. That it was ready shows only when it is back with no other
    // wake-up.
    if (event.kind == ThreadEvent::got_cpu && vcpu.was_woken_on_cpu && !vcpu.on_cpu) vcpu.stall = Stall::Kind::ready;
    vcpu.was_woken_on_cpu &= event.kind == ThreadEvent::slept || event.kind == ThreadEvent::blocked;
    // Any other event shows the thread running, so whatever wait it seemed to be in was none.
    if (event.kind == ThreadEvent::woken || event.kind == ThreadEvent::got_cpu) report(vcpu, event.time, true, found);

    vcpu.stall.reset();
    vcpu.since = event.time;
    vcpu.on_cpu = false;
    switch (event.kind) {
        case ThreadEvent::woken:
        case ThreadEvent::preempted: vcpu.stall = Stall::Kind::ready; break;
        case ThreadEvent::blocked: vcpu.stall = Stall::Kind::blocked; break;
        case ThreadEvent::stopped: vcpu.stall = Stall::Kind::paused; break;
        case ThreadEvent::slept:
            if (vcpu.in_vmm) vcpu.stall = Stall::Kind::blocked;
            break;
        case ThreadEvent::called_vmm:
        case ThreadEvent::left_vmm: vcpu.in_vmm = event.kind == ThreadEvent::called_vmm; [[fallthrough]];
        case ThreadEvent::got_cpu: vcpu.on_cpu = true; break;
        case ThreadEvent::exited:
        case ThreadEvent::events_lost: break;
    }
}

void StallDetector::report(const Vcpu& vcpu, uint64_t end, bool is_over, std::vector<Stall>& found) const {
    if (!vcpu.stall) return;
    const auto begin_ns = static_cast<int64_t>(clock_.to_ns(vcpu.since));
    const auto end_ns = static_cast<int64_t>(clock_.to_ns(end));
    if (end_ns - begin_ns >= shortest_ns_)
        found.push_back({vcpu.owner.uuid, vcpu.owner.pid, *vcpu.stall, begin_ns, end_ns, is_over});
}

}  // namespace vtrace::daemon
