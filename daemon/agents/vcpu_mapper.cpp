#include "daemon/agents/vcpu_mapper.h"

namespace vtrace::daemon {

using namespace std::chrono_literals;

VcpuMapper::VcpuMapper(Part& part, const HostClock& clock, std::unique_ptr<Vcpus> vcpus)
    : part_{part},
      clock_{clock},
      vcpus_{std::move(vcpus)},
      guessed_{std::ranges::any_of(vcpus_->tsc_offsets(0), &TscOffset::guessed)} {
    part_.info().vcpu_threads = vcpus_->threads();
    part_.save_info();
}

bool VcpuMapper::has_tsc_offsets() const { return clock_.tsc_khz != 0 && !vcpus_->tsc_offsets(clock_.now()).empty(); }

void VcpuMapper::track_threads(bool now) {
    constexpr size_t most_former_threads = 4096;
    if (!now && SteadyClock::now() < next_scan_) return;
    next_scan_ = SteadyClock::now() + 2s;
    if (!vcpus_->scan()) return;
    const std::vector<int32_t> found = vcpus_->threads();
    std::vector<int32_t>& threads = part_.info().vcpu_threads;
    for (size_t cpu = 0; cpu < std::min(threads.size(), found.size()); ++cpu) {
        if (threads[cpu] == found[cpu] || threads[cpu] < 0) continue;
        if (part_.info().former_threads.size() < most_former_threads)
            part_.info().former_threads.push_back({static_cast<uint32_t>(cpu), threads[cpu]});
    }
    threads = found;
    part_.save_info();
}

void VcpuMapper::track_offsets() {
    // A guest that rewrites its TSC all the time gets no exact map anyway.
    constexpr size_t most_changes = 1 << 16;
    for (const TscOffset& offset : vcpus_->tsc_offsets(clock_.now())) {
        const auto [known, added] = offsets_.try_emplace(offset.cpu, offset);
        if (!added && (known->second.same_rule(offset) || ++changes_ > most_changes)) continue;
        known->second = offset;
        part_.add(offset);
    }
}

}  // namespace vtrace::daemon
