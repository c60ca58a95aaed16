#include "analyzer/analyses/vcpus/vcpu_tracks.h"

#include <fmt/core.h>

#include <utility>

#include "analyzer/results/wording.h"

namespace vtrace {
namespace {

Slice state_slice(State state, Interval when) { return {when, state_name(state), Slice::Style::state}; }

}  // namespace

VcpuTracks::VcpuTracks(Pass& pass, TrackSink& sink, std::string scheduler)
    : model_{pass.model()}, sink_{sink}, scheduler_{std::move(scheduler)} {
    if (sink.draws(Track::Kind::cpu_holders)) host_ = follow_host_if_any(pass);
}

std::string_view VcpuTracks::name_of(const Vcpu& vcpu) {
    while (vcpu_names_.size() <= vcpu.index)
        vcpu_names_.push_back(Culprit{.vcpu = &model_.vcpus()[vcpu_names_.size()]}.name());
    return vcpu_names_[vcpu.index];
}

std::string_view VcpuTracks::owner_of(const Culprit& holder) {
    if (holder.vcpu) return holder.vcpu->guest;
    if (!host_.model) return {};
    const Owner owner = host_.model->owner_of(holder.thread.pid, model_.now());
    return owner.vm ? owner.vm->name : owner.unit;
}

VcpuTracks::TrackPair& VcpuTracks::tracks_of(const Vcpu& vcpu) {
    if (vcpu.index >= by_vcpu_.size()) by_vcpu_.resize(vcpu.index + 1);
    std::optional<TrackPair>& known = by_vcpu_[vcpu.index];
    if (!known) {
        const std::string name = fmt::format("vCPU {}", vcpu.cpu);
        known = TrackPair{sink_.add_track({Track::Kind::vcpu_states, vcpu.guest, "vCPU states", name, vcpu.cpu}),
                          sink_.add_track({Track::Kind::guest_tasks, vcpu.guest, "tasks", name, vcpu.cpu})};
    }
    return *known;
}

// A stall has a slice for each CPU that it waited for, so that the holders can be read off those CPUs' tracks.
void VcpuTracks::vcpu_was(const Vcpu& vcpu, State state, Interval when) {
    TrackPair& tracks = tracks_of(vcpu);
    const auto draw_until = [&](Time end, uint32_t cpu) {
        Slice slice = state_slice(state, {std::exchange(when.begin, end), end});
        if ((on_cpu(state) || stalled(state)) && cpu != no_cpu) slice.number = cpu;
        sink_.add_slice(tracks.states, slice);
    };
    for (const Move& move : tracks.moves) {
        if (stalled(state) && move.time > when.begin && move.time < when.end) draw_until(move.time, move.from_cpu);
    }
    tracks.moves.clear();
    draw_until(when.end, vcpu.physical_cpu);
}

void VcpuTracks::vcpu_moving(const Vcpu& vcpu, Time time) {
    constexpr size_t most_moves = 256;
    if (!sink_.draws(Track::Kind::cpu_holders)) return;
    std::vector<Move>& moves = tracks_of(vcpu).moves;
    if (moves.size() == most_moves) moves.erase(moves.begin());
    moves.push_back({time, vcpu.physical_cpu});
}

void VcpuTracks::vcpu_ran(const Vcpu& vcpu, const NamedTask& guest_task, Interval when) {
    if (!sink_.draws(Track::Kind::guest_tasks)) return;
    const std::string_view name = guest_task.name().empty() ? "<...>" : guest_task.name();
    sink_.add_slice(tracks_of(vcpu).tasks, guest_task.pid == 0
                                               ? state_slice(State::idle, when)
                                               : Slice{when, name, Slice::Style::plain, guest_task.pid});
}

void VcpuTracks::cpu_held(uint32_t cpu, const Culprit& holder, Interval when) {
    if (!sink_.draws(Track::Kind::cpu_holders)) return;
    const auto [track, added] = by_cpu_.try_emplace(cpu);
    if (added) {
        track->second =
            sink_.add_track({Track::Kind::cpu_holders, scheduler_, "CPUs", fmt::format("CPU {}", cpu), cpu});
    }
    if (holder.thread.pid <= 0 && !holder.vcpu) {
        sink_.add_slice(track->second, state_slice(holder.is_nobody() ? State::idle : State::unknown, when));
    } else if (holder.vcpu) {
        sink_.add_slice(track->second,
                        {when, name_of(*holder.vcpu), Slice::Style::vcpu, holder.thread.pid, owner_of(holder)});
    } else {
        sink_.add_slice(track->second, {when, holder.name(), Slice::Style::plain, holder.thread.pid, owner_of(holder)});
    }
}

// For an export that has no tracks of holders to read the culprit from. It must sort its slices: some stalls come late.
void VcpuTracks::stall_ended(const Vcpu& vcpu, const Stall& stall) {
    if (sink_.draws(Track::Kind::cpu_holders)) return;
    const auto [track, added] = stalls_by_vcpu_.try_emplace(vcpu.index);
    if (added) {
        track->second =
            sink_.add_track({Track::Kind::slices, vcpu.guest, "stalls", fmt::format("stalls of vCPU {}", vcpu.cpu)});
    }
    const Culprit mostly = stall.charges.empty() ? Culprit{} : std::ranges::max(stall.charges, {}, &Charge::ns).culprit;
    std::string detail{state_name(stall.state)};
    if (stall.cpu != no_cpu) detail += fmt::format(" on CPU {}", stall.cpu);
    if (stall.task.pid != no_task) detail += "; delayed " + task_phrase(stall.task);
    sink_.add_slice(track->second, {.when = stall.when, .name = mostly.phrase(), .detail = detail});
}

}  // namespace vtrace
