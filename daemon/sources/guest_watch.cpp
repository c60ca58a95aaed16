#include "daemon/sources/guest_watch.h"

#include <fmt/core.h>

#include "daemon/log.h"

namespace vtrace::daemon {

using namespace std::chrono_literals;

void GuestWatch::update(SteadyClock::time_point deadline) {
    orders = context.mailbox.wait(deadline);
    for (const GuestNews& news : std::exchange(orders.news, {})) absorb(news);
}

void GuestWatch::absorb(const GuestNews& news) {
    const auto interrupt = [this](const std::string& reason) {
        if (interruption.empty()) interruption = reason;
    };
    frozen = news.kind == GuestNews::paused || news.kind == GuestNews::crashed;
    thawed_at_ = SteadyClock::now();
    switch (news.kind) {
        case GuestNews::rebooted: interrupt("reboot"); [[fallthrough]];
        case GuestNews::booted: fresh_boot = true; [[fallthrough]];
        case GuestNews::found:
        case GuestNews::restored: away = false; break;
        case GuestNews::paused: pauses.push_back(context.spool.clock().now()); break;
        case GuestNews::crashed: interrupt("crashed"); break;
        case GuestNews::saved:
            interrupt("saved");
            away = true;
            break;
        case GuestNews::gone:
            interrupt(news.reason);
            gone = true;
            break;
        default: break;
    }
}

void GuestWatch::check() const {
    if (orders.stop || !interruption.empty()) throw Interrupted{};
}

void GuestWatch::wait_for_go() {
    while (!orders.go && !orders.stop) update(SteadyClock::time_point::max());
}

void GuestWatch::announce() {
    if (!std::exchange(announced, true)) context.recording();
}

void GuestWatch::note_silence(SteadyClock::time_point last_heard) {
    const auto silence = SteadyClock::now() - std::max(last_heard, thawed_at_);
    const bool stalled = !frozen && silence > 3s;
    if (std::exchange(stalled_, stalled) == stalled) return;
    context.stalled(stalled);
    if (!stalled) return;
    log::warn("The guest has fallen silent. Its recording goes on.");
    context.disrupted(context.spool.clock().before(context.spool.clock().now(), silence));
}

SteadyClock::time_point GuestWatch::stop_deadline(SteadyClock::time_point began,
                                                  SteadyClock::time_point last_heard) const {
    constexpr auto longest_silence = 5s;
    constexpr auto longest_stop = 30s;
    const auto patience = frozen ? last_heard + 200ms : std::max(last_heard + longest_silence, began + 1s);
    return std::min(patience, began + allow(longest_stop));
}

void GuestWatch::remark_on_lateness(Part& part) const {
    part.remark(frozen ? "The guest was paused when the recording was stopped, and could not send its last events."
                       : "The guest did not send its last events in time.");
}

VcpuTracker::VcpuTracker(Part& part, const HostClock& clock) : part_{part}, clock_{clock}, qemu_{part.info().pid} {
    part_.info().vcpu_threads = qemu_.threads();
    part_.save_info();
}

std::vector<TscOffset> VcpuTracker::read_offsets() const {
    // Xen tells no offset, but a paravirtual guest reads the host's own TSC unless that is emulated.
    if (part_.info().fact(xen_domain)) return {{.seen = clock_.now(), .guessed = 1}};
    return qemu_.tsc_offsets(clock_.now());
}

bool VcpuTracker::has_tsc_offsets() const { return clock_.tsc_khz != 0 && !read_offsets().empty(); }

void VcpuTracker::track_threads(bool now) {
    if (!now && SteadyClock::now() < next_scan_) return;
    next_scan_ = SteadyClock::now() + 2s;
    if (!qemu_.scan()) return;
    std::vector<int32_t>& threads = part_.info().vcpu_threads;
    for (size_t cpu = 0; cpu < threads.size(); ++cpu) {
        if (threads[cpu] == qemu_.threads()[cpu]) continue;
        part_.remark(fmt::format("vCPU {} was unplugged and plugged in again; until then its thread was {}.", cpu,
                                 threads[cpu]));
    }
    threads = qemu_.threads();
    part_.save_info();
}

void VcpuTracker::track_offsets() {
    // A guest that rewrites its TSC all the time gets no exact map anyway.
    constexpr size_t most_changes = 1 << 16;
    for (const TscOffset& offset : read_offsets()) {
        const auto [known, added] = offsets_.try_emplace(offset.cpu, offset);
        if (!added && (known->second.same_rule(offset) || ++changes_ > most_changes)) continue;
        known->second = offset;
        part_.add(offset);
    }
}

}  // namespace vtrace::daemon
