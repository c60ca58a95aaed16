#include "analyzer/export/page_rows.h"

#include <fmt/core.h>

#include <bit>

#include "analyzer/results/wording.h"

namespace vtrace {
namespace {

constexpr size_t change_budget = 4'000'000;
constexpr size_t label_limit = 100'000;
constexpr size_t moment_limit = 10'000;  // in one row
constexpr size_t lane_limit = 4;
constexpr size_t detailed_flow_limit = 10'000;

std::string steps_text(std::span<const FlowStep> steps, const FlowSubject& subject) {
    std::string text = subject.description;
    for (const FlowStep& step : steps) text += fmt::format("; +{} {}", duration(step.time - steps[0].time), step.name);
    return text;
}

}  // namespace

PageRows::PageRows() : sampled_{change_budget} {}

TrackId PageRows::add_track(Track track) {
    rows_.push_back({std::move(track)});
    return sampled_.add_row();
}

void PageRows::add_slice(TrackId track, const Slice& slice) {
    Row& row = rows_[track];
    if (row.track.kind == Track::Kind::moments) {
        add_moment(row, slice);
        return;
    }
    if (row.track.kind == Track::Kind::vcpu_states && (slice.name == "waiting" || slice.name == "preempted"))
        stalled_.add(slice.when, static_cast<double>(slice.when.length()));
    sampled_.add(track, label_of(slice), slice.when.begin, slice.when.end);
}

// When a row is full, every other moment goes, and from then on half as many are taken.
void PageRows::add_moment(Row& row, const Slice& slice) {
    if ((row.moments.size() + row.left_out) % row.stride != 0) {
        ++row.left_out;
        return;
    }
    // The page tells moments apart by their times.
    const Time time = row.moments.empty() ? slice.when.begin : std::max(slice.when.begin, row.moments.back().time + 1);
    row.moments.push_back({time, label_of(slice)});
    if (row.moments.size() < moment_limit) return;
    for (size_t kept = 0; kept < moment_limit / 2; ++kept) row.moments[kept] = row.moments[2 * kept];
    row.moments.resize(moment_limit / 2);
    row.left_out += moment_limit / 2;
    row.stride *= 2;
}

void PageRows::add_value(TrackId track, Interval when, double value) {
    sampled_.add(track, std::bit_cast<uint32_t>(static_cast<float>(std::max(0.0, value))) + 1, when.begin, when.end);
}

void PageRows::add_flow(std::span<const FlowStep> steps, const FlowSubject& subject) {
    if (steps.empty()) return;
    const Interval when{steps.front().time, std::max(steps.back().time, steps.front().time + 1)};
    const Track& first = rows_[steps.front().track].track;
    std::vector<Lane>& lanes = lanes_[{first.machine, first.topic}];
    auto lane = std::ranges::find_if(lanes, [&](const Lane& each) { return each.busy_until < when.begin; });
    if (lane == lanes.end() && lanes.size() == lane_limit) {
        ++rows_[lanes.back().track].left_out;
        return;
    }
    if (lane == lanes.end()) {
        const std::string name = lanes.empty() ? first.topic : fmt::format("{} ({})", first.topic, lanes.size() + 1);
        lane = lanes.insert(
            lane, {add_track({Track::Kind::slices, first.machine, std::string{subject.kind} + "s", name}), 0});
    }
    lane->busy_until = when.end;
    const std::string detail = ++detailed_flows_ <= detailed_flow_limit ? steps_text(steps, subject) : "";
    sampled_.add(lane->track, label_of({.name = subject.kind, .detail = detail}), when.begin, when.end);
}

uint32_t PageRows::label_of(const Slice& slice) {
    size_t hash = static_cast<uint32_t>(slice.number);
    for (const std::string_view text : {slice.name, slice.detail}) {
        if (!text.empty()) hash = ((hash * 31 + text.size()) * 131 + text.front()) * 131 + text.back();
    }
    uint32_t& recent = recent_labels_[hash % recent_labels_.size()];
    const Label& label = labels_[recent];
    const bool is_same = recent != SampledRows::nothing && label.number == slice.number && label.style == slice.style &&
                         label.name == slice.name && label.owner == slice.owner && label.detail == slice.detail;
    return is_same ? recent : recent = look_up_label(slice);
}

uint32_t PageRows::look_up_label(const Slice& slice) {
    constexpr std::string_view others = "<others>";
    key_.assign(1, static_cast<char>(slice.style))
        .append(reinterpret_cast<const char*>(&slice.number), sizeof slice.number);
    key_.append(slice.name).append(1, '\0').append(slice.owner).append(1, '\0').append(slice.detail);
    if (const auto known = label_numbers_.find(key_); known != label_numbers_.end()) return known->second;
    if (labels_.size() >= label_limit && slice.style == Slice::Style::plain) {
        const bool is_others =
            slice.name == others && slice.number == no_task && slice.owner.empty() && slice.detail.empty();
        if (!is_others) return label_of({.name = others});
    }
    labels_.push_back(
        {slice.style, std::string{slice.name}, slice.number, std::string{slice.owner}, std::string{slice.detail}});
    return label_numbers_[key_] = labels_.size() - 1;
}

const SampledRows::Row& PageRows::changes_of(TrackId track) const {
    return rows_[track].track.kind == Track::Kind::moments ? rows_[track].moments : sampled_.rows()[track];
}

}  // namespace vtrace
