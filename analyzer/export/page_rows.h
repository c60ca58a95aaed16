// Takes the analyses' tracks, and keeps them as the page's rows in bounded memory.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <unordered_map>

#include "analyzer/export/sampled_rows.h"
#include "analyzer/results/series.h"
#include "analyzer/results/tracks.h"

namespace vtrace {

class PageRows : public TrackSink {
public:
    struct Label {
        Slice::Style style = Slice::Style::plain;
        std::string name;
        int32_t number = no_task;
        std::string owner;
        std::string detail;
    };
    struct Row {
        Track track;
        uint64_t left_out = 0;
        SampledRows::Row moments;  // every `stride`th
        uint64_t stride = 1;
    };

    PageRows();

    [[nodiscard]] bool draws(Track::Kind /*kind*/) const override { return true; }
    TrackId add_track(Track track) override;
    void add_slice(TrackId track, const Slice& slice) override;
    void add_value(TrackId track, Interval when, double value) override;
    // A flow becomes one slice, from its first step to its last, in a row of its topic. The steps are its detail.
    void add_flow(std::span<const FlowStep> steps, const FlowSubject& subject) override;

    // By track.
    [[nodiscard]] const std::deque<Row>& rows() const { return rows_; }
    // Each value is an index in labels() or, of a counter, the bits of a float plus one.
    [[nodiscard]] const SampledRows::Row& changes_of(TrackId track) const;
    [[nodiscard]] const std::vector<Label>& labels() const { return labels_; }
    [[nodiscard]] Time resolution() const { return sampled_.resolution(); }
    // The time that all vCPUs were ready and did not run.
    [[nodiscard]] const Series& stalled() const { return stalled_; }

private:
    // Flows overlap, so a topic has several rows.
    struct Lane {
        TrackId track;
        Time busy_until;
    };

    uint32_t label_of(const Slice& slice);
    uint32_t look_up_label(const Slice& slice);
    void add_moment(Row& row, const Slice& slice);

    std::deque<Row> rows_;
    SampledRows sampled_;
    std::vector<Label> labels_{Label{}};
    std::unordered_map<std::string, uint32_t> label_numbers_;
    std::array<uint32_t, 1021> recent_labels_{};  // by a cheap hash of the slice
    std::string key_;
    std::map<std::pair<std::string, std::string>, std::vector<Lane>> lanes_;  // by machine and topic
    size_t detailed_flows_ = 0;
    Series stalled_;
};

}  // namespace vtrace
