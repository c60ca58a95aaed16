// Draws who held each physical CPU, each vCPU's states and stalls, and the guest's tasks on it.
#pragma once

#include <map>

#include "analyzer/engine/host.h"
#include "analyzer/results/tracks.h"

namespace vtrace {

class VcpuTracks : public VcpuObserver {
public:
    // `scheduler` names the machine whose physical CPUs these are.
    VcpuTracks(Pass& pass, TrackSink& sink, std::string scheduler);

    void vcpu_was(const Vcpu& vcpu, State state, Interval when) override;
    void vcpu_moving(const Vcpu& vcpu, Time time) override;
    void vcpu_ran(const Vcpu& vcpu, const NamedTask& guest_task, Interval when) override;
    [[nodiscard]] bool wants_holders() const override { return true; }
    void cpu_held(uint32_t cpu, const Culprit& holder, Interval when) override;
    void stall_ended(const Vcpu& vcpu, const Stall& stall) override;

    TrackId states_track(const Vcpu& vcpu) { return tracks_of(vcpu).states; }

private:
    struct Move {
        Time time;
        uint32_t from_cpu;
    };
    struct TrackPair {
        TrackId states;
        TrackId tasks;
        std::vector<Move> moves;  // in the present stall
    };

    TrackPair& tracks_of(const Vcpu& vcpu);
    std::string_view name_of(const Vcpu& vcpu);
    std::string_view owner_of(const Culprit& holder);

    const VcpuTracker& model_;
    TrackSink& sink_;
    std::string scheduler_;
    FollowedHost host_;
    std::vector<std::optional<TrackPair>> by_vcpu_;
    std::vector<std::string> vcpu_names_;
    std::map<uint32_t, TrackId> by_cpu_;
    std::map<uint32_t, TrackId> stalls_by_vcpu_;
};

}  // namespace vtrace
