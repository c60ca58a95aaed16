#include "analyzer/analyses/clock/sync_check.h"

namespace vtrace {
namespace {

// Bounds memory when a damaged file gives millions of events the same time.
constexpr size_t pending_limit = 1 << 21;

bool weaker(const Manifest::Clock& clock, const Manifest::Clock& than) {
    const auto rank = [](const Manifest::Clock& of) {
        return std::tuple{of.method == "none", of.error_ns < 0, of.error_ns};
    };
    return rank(clock) > rank(than);
}

bool is_bounded(const Manifest::Clock& clock, Time time) {
    const auto later = std::ranges::upper_bound(clock.unbounded, time, {}, &Manifest::Span::first);
    return later == clock.unbounded.begin() || std::prev(later)->second < time;
}

SyncResult::Verdict verdict_on(const SyncResult& result) {
    using enum SyncResult::Verdict;
    if (result.clock.method == "none") return missing;
    if (result.misplaced == 0) return result.placed > 0 ? good : unverified;
    // The error of a measured sync wanders, so no constant shift need mend it.
    return result.worst_bounded <= result.clock.error_ns ? approximate : failed;
}

}  // namespace

void SyncCheck::History::add(Interval interval) {
    if (!intervals.empty() && intervals.back().end == interval.begin) {
        intervals.back().end = interval.end;
        return;
    }
    intervals.push_back(interval);
    while (intervals[first].end < interval.end - 2 * reach - reach / 8) ++first;
    if (first > intervals.size() / 2) {
        intervals.erase(intervals.begin(), intervals.begin() + first);
        last_found -= std::min(last_found, first);
        first = 0;
    }
}

void SyncCheck::History::cut_at(Time time) {
    while (intervals.size() > first && intervals.back().begin >= time) intervals.pop_back();
    if (intervals.size() == first) *this = {};
    if (!intervals.empty()) intervals.back().end = std::min(intervals.back().end, time);
    last_found = first;
}

// Events are judged in order, so the answer is nearly always a few steps from the previous one.
std::vector<Interval>::const_iterator SyncCheck::History::first_ending_after(Time time) const {
    constexpr int most_steps = 16;
    size_t& at = last_found;
    at = std::max(at, first);
    for (int step = 0; step < most_steps; ++step) {
        if (at < intervals.size() && intervals[at].end <= time) {
            ++at;
        } else if (at > first && intervals[at - 1].end > time) {
            --at;
        } else {
            return intervals.begin() + at;
        }
    }
    const auto found = std::ranges::upper_bound(intervals.begin() + first, intervals.end(), time, {}, &Interval::end);
    at = found - intervals.begin();
    return found;
}

bool SyncCheck::History::covers(Time time) const {
    const auto found = first_ending_after(time);
    return found != intervals.end() && found->begin <= time;
}

SyncCheck::SyncCheck(Pass& pass) : tracker_{pass.model()}, guest_of_machine_(pass.session().machines.size()) {
    const Session& session = pass.session();
    for (uint32_t index = 0; index < session.machines.size(); ++index) {
        const Machine& machine = session.machines[index];
        if (!machine.trace || index == session.scheduler()) continue;
        auto guest = std::ranges::find(guests_, machine.name, [](const Guest& each) { return each.result.guest; });
        if (guest == guests_.end())
            guest = guests_.insert(guest, Guest{{machine.name, {machine.clock.method, machine.clock.error_ns}}});
        Manifest::Clock& clock = guest->result.clock;
        if (weaker(machine.clock, clock)) clock = {machine.clock.method, machine.clock.error_ns, clock.unbounded};
        std::ranges::copy(machine.clock.unbounded, std::back_inserter(clock.unbounded));
        std::ranges::sort(clock.unbounded);
        guest_of_machine_[index] = guest - guests_.begin();
    }
    if (guests_.empty()) return;

    pass.observe(*this, Scope::recording);
    const auto on_event = [this, &pass, scheduler = session.scheduler()](const Event& event) {
        // An event is judged once its surroundings are known.
        if (!pending_.empty() && pending_.front().time + reach < event.time) judge_until(event.time - reach);
        if (event.machine != scheduler && !is_loss(event) && pass.window().holds(event.time))
            add(event, pass.vcpu_of(event));
    };
    pass.subscribe_to_all(on_event, Scope::recording);
}

void SyncCheck::vcpu_was(const Vcpu& vcpu, State state, Interval when) {
    if (state == State::unknown) return;
    if (vcpu.index >= past_.size()) past_.resize(vcpu.index + 1);
    History& history = state == State::guest ? past_[vcpu.index].running : past_[vcpu.index].stopped;
    history.add(when);
}

void SyncCheck::vcpu_found_running(const Vcpu& vcpu, Time since) {
    if (vcpu.index < past_.size()) past_[vcpu.index].stopped.cut_at(since);
}

void SyncCheck::add(const Event& event, const Vcpu* vcpu) {
    const uint32_t guest = guest_of_machine_[event.machine];
    if (!vcpu) {
        ++guests_[guest].result.unjudged;
        return;
    }
    if (pending_.size() == pending_limit) {
        judge(pending_.front());
        pending_.pop_front();
    }
    pending_.push_back({event.time, vcpu, guest});
}

void SyncCheck::judge_until(Time time) {
    for (; !pending_.empty() && pending_.front().time < time; pending_.pop_front()) judge(pending_.front());
}

void SyncCheck::judge(const Pending& event) {
    Guest& guest = guests_[event.guest];
    const Vcpu& vcpu = *event.vcpu;
    if (vcpu.index >= past_.size()) past_.resize(vcpu.index + 1);
    const Past& past = past_[vcpu.index];
    const bool in_present = vcpu.state != State::unknown && event.time >= vcpu.since && event.time <= tracker_.now();

    // An event at the very time of an exit came before it.
    if ((in_present && vcpu.state == State::guest) || past.running.covers(event.time) ||
        past.running.covers(event.time - 1)) {
        ++guest.result.placed;
    } else if (in_present || past.stopped.covers(event.time)) {
        if (guest.result.misplaced++ == 0) guest.result.first_misplaced = event.time;
        const Time depth = depth_in_gap(event, past.stopped);
        guest.result.worst = std::max(guest.result.worst, depth);
        if (is_bounded(guest.result.clock, event.time))
            guest.result.worst_bounded = std::max(guest.result.worst_bounded, depth);
    } else {
        ++guest.result.unjudged;
    }
    narrow(guest, event, past.stopped);
}

Time SyncCheck::depth_in_gap(const Pending& event, const History& stopped) const {
    const Vcpu& vcpu = *event.vcpu;
    Interval gap =
        stopped.covers(event.time) ? *stopped.first_ending_after(event.time) : Interval{vcpu.since, vcpu.since};
    if (!stopped.intervals.empty() && stopped.intervals.back().end == gap.begin)
        gap.begin = stopped.intervals.back().begin;
    if (gap.end == vcpu.since && vcpu.state != State::guest && vcpu.state != State::unknown) gap.end = tracker_.now();
    return std::min(event.time - gap.begin, gap.end - event.time);
}

void SyncCheck::narrow(Guest& guest, const Pending& event, const History& stopped) {
    const Vcpu& vcpu = *event.vcpu;
    const bool stopped_now = vcpu.state != State::guest && vcpu.state != State::unknown;
    scratch_.clear();
    for (ShiftRange rest : guest.feasible) {
        const auto exclude = [&](Interval gap) {
            if (gap.begin - event.time >= rest.high || gap.end - event.time <= rest.low) return;
            if (gap.begin - event.time >= rest.low) scratch_.push_back({rest.low, gap.begin - event.time});
            rest.low = gap.end - event.time;
        };
        for (auto gap = stopped.first_ending_after(event.time + rest.low);
             gap != stopped.intervals.end() && gap->begin < event.time + rest.high; ++gap) {
            const bool goes_on = stopped_now && gap->end == vcpu.since;
            exclude({gap->begin, goes_on ? tracker_.now() : gap->end});
        }
        if (stopped_now && rest.low <= rest.high) exclude({vcpu.since, tracker_.now()});
        if (rest.low <= rest.high) scratch_.push_back(rest);
    }
    guest.feasible.swap(scratch_);

    // A strictly periodic guest keeps a range alive at each multiple of its period. Only the nearest are wanted.
    guest.effort_left += 1 - static_cast<int64_t>(guest.feasible.size());
    if (guest.effort_left < 0 && guest.feasible.size() > 1) {
        std::ranges::sort(guest.feasible, {}, &ShiftRange::distance);
        guest.feasible.resize(guest.feasible.size() / 2);
        guest.effort_left = 1 << 16;
    }
}

std::vector<SyncResult> SyncCheck::finish() {
    judge_until(end_of_time);
    std::vector<SyncResult> results;
    for (const Guest& guest : guests_) {
        SyncResult& result = results.emplace_back(guest.result);
        if (!guest.feasible.empty() && result.placed + result.misplaced > 0) {
            result.feasible = std::ranges::min(guest.feasible, {}, &ShiftRange::distance);
        }
        result.verdict = verdict_on(result);
    }
    return results;
}

}  // namespace vtrace
