// A session's state machine. It decides; its caller does the I/O.
//
// Leaders (the host, a hypervisor) start first and stop last, so that every event of a follower (a guest) has the
// leaders' side of the story. A source that ends before all are recording fails the whole start.
#pragma once

#include <cstddef>
#include <vector>

namespace vtrace::daemon {

class Lifecycle {
public:
    enum class State { starting, recording, stopping, aborting, sealing, discarding };

    struct Action {
        enum Kind { go, stop, abort, seal, discard };
        Kind kind;
        size_t source = 0;  // for go, stop and abort

        bool operator==(const Action&) const = default;
    };
    using Actions = std::vector<Action>;

    // An entry for each source: whether it leads.
    explicit Lifecycle(const std::vector<bool>& leaders);

    [[nodiscard]] State state() const { return state_; }
    [[nodiscard]] bool is_active(size_t source) const { return sources_.at(source).phase != Phase::ended; }

    Actions begin();
    Actions source_recording(size_t source);
    Actions source_ended(size_t source);
    Actions stop_requested();

private:
    enum class Phase { preparing, told_to_go, recording, told_to_end, ended };
    struct Source {
        bool leads;
        Phase phase = Phase::preparing;
    };

    [[nodiscard]] bool all(bool leaders, Phase phase) const;
    void tell(bool leaders, Action::Kind kind, Actions& actions);
    Actions advance();

    State state_ = State::starting;
    std::vector<Source> sources_;
};

}  // namespace vtrace::daemon
