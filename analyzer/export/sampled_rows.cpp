#include "analyzer/export/sampled_rows.h"

namespace vtrace {

size_t SampledRows::add_row() {
    rows_.emplace_back();
    return rows_.size() - 1;
}

// Applies it to the first `size` changes of a row that has room for one more, and returns how many there are then.
size_t SampledRows::change(Change* row, size_t size, Change next) const {
    next.time = (next.time + resolution_ - 1) & -resolution_;
    if (size > 0 && row[size - 1].time >= next.time) next.time = row[--size].time;
    if (next.value != (size == 0 ? nothing : row[size - 1].value)) row[size++] = next;
    return size;
}

void SampledRows::add(size_t row, uint32_t value, Time begin, Time end) {
    Row& changes = rows_[row];
    const size_t before = changes.size();
    // Growing by less than the usual doubling keeps the memory near the budget.
    if (changes.capacity() < before + 2) changes.reserve(before + before / 4 + 16);
    changes.emplace_back();
    changes.emplace_back();
    changes.resize(change(changes.data(), change(changes.data(), before, {begin, value}), {end, nothing}));
    size_ += changes.size() - before;
    while (size_ > budget_ && resolution_ < end_of_time / 4) coarsen();
}

void SampledRows::coarsen() {
    // Finer steps would each cost a pass and drop next to nothing.
    resolution_ = std::max<Time>(2 * resolution_, 1024);
    size_ = 0;
    for (Row& row : rows_) {
        size_t kept = 0;
        for (const Change fine : row) kept = change(row.data(), kept, fine);
        row.resize(kept);
        if (kept < row.capacity() / 4) row.shrink_to_fit();
        size_ += kept;
    }
}

}  // namespace vtrace
