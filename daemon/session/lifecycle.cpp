#include "daemon/session/lifecycle.h"

#include <algorithm>

namespace vtrace::daemon {

Lifecycle::Lifecycle(const std::vector<bool>& leaders) {
    for (const bool leads : leaders) sources_.push_back({leads});
}

bool Lifecycle::all(bool leaders, Phase phase) const {
    return std::ranges::all_of(sources_,
                               [&](const Source& source) { return source.leads != leaders || source.phase == phase; });
}

void Lifecycle::tell(bool leaders, Action::Kind kind, Actions& actions) {
    const Phase next = kind == Action::go ? Phase::told_to_go : Phase::told_to_end;
    for (size_t i = 0; i < sources_.size(); ++i) {
        if (sources_[i].leads != leaders || sources_[i].phase >= next) continue;
        sources_[i].phase = next;
        actions.push_back({kind, i});
    }
}

Lifecycle::Actions Lifecycle::advance() {
    Actions actions;
    if (state_ == State::starting) {
        tell(true, Action::go, actions);
        if (all(true, Phase::recording)) tell(false, Action::go, actions);
        if (all(true, Phase::recording) && all(false, Phase::recording)) state_ = State::recording;
    } else if (state_ == State::stopping) {
        tell(false, Action::stop, actions);
        if (all(false, Phase::ended)) tell(true, Action::stop, actions);
    } else if (state_ == State::aborting) {
        tell(false, Action::abort, actions);
        tell(true, Action::abort, actions);
    }
    if (all(true, Phase::ended) && all(false, Phase::ended) && state_ < State::sealing) {
        actions.push_back({state_ == State::aborting ? Action::discard : Action::seal});
        state_ = state_ == State::aborting ? State::discarding : State::sealing;
    }
    return actions;
}

Lifecycle::Actions Lifecycle::begin() { return advance(); }

Lifecycle::Actions Lifecycle::source_recording(size_t source) {
    if (sources_.at(source).phase == Phase::told_to_go) sources_[source].phase = Phase::recording;
    return advance();
}

Lifecycle::Actions Lifecycle::source_ended(size_t source) {
    sources_.at(source).phase = Phase::ended;
    if (state_ == State::starting || sources_[source].leads || all(false, Phase::ended)) return stop_requested();
    return advance();
}

Lifecycle::Actions Lifecycle::stop_requested() {
    if (state_ == State::starting) state_ = State::aborting;
    if (state_ == State::recording) state_ = State::stopping;
    return advance();
}

}  // namespace vtrace::daemon
