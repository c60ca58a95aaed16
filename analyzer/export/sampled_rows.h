// The rows of the HTML timeline, in bounded memory.
//
// A row is a list of changes of value. When there are too many, every change moves to the next multiple of a
// resolution and those that then last no time are dropped. That is regular sampling, so proportions stay true.
#pragma once

#include <vector>

#include "analyzer/events/event.h"

namespace vtrace {

class SampledRows {
public:
    static constexpr uint32_t nothing = 0;

    struct Change {
        Time time;
        uint32_t value;
    };
    using Row = std::vector<Change>;

    explicit SampledRows(size_t budget) : budget_{budget} {}

    size_t add_row();
    // A row's intervals come in order. Between them its value is `nothing`.
    void add(size_t row, uint32_t value, Time begin, Time end);

    [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
    [[nodiscard]] Time resolution() const { return resolution_; }

private:
    size_t change(Change* row, size_t size, Change next) const;
    void coarsen();

    size_t budget_;
    size_t size_ = 0;
    Time resolution_ = 1;
    std::vector<Row> rows_;
};

}  // namespace vtrace
