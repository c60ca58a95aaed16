#include "analyzer/readers/tracedat/cpu_counts.h"

#include "analyzer/readers/tracedat/page_cursor.h"
#include "common/base/text.h"
#include "common/format/ring_stats.h"

namespace vtrace::tracedat {
namespace {

// By buffer and CPU. The counts of a named buffer follow a line with its name.
std::map<File::BufferCpu, RingStats> counts_in(const Container& container) {
    std::map<File::BufferCpu, RingStats> all;
    File::BufferCpu place;
    for (const auto& [id, payload] : container.options) {
        if (id != Option::cpu_stat) continue;
        for (const std::string_view line : split(std::string_view{payload}.substr(0, payload.find('\0')), "\n")) {
            const std::string_view key = line.substr(0, line.find(':'));
            const std::string_view value = trim(line.substr(std::min(key.size() + 1, line.size())));
            if (key == "Buffer") place.first = value;
            if (key == "CPU") place.second = to_number<uint32_t>(value).value_or(0);
            if (key != "Buffer") all[place].add(line);
        }
    }
    return all;
}

}  // namespace

uint64_t counted_losses(const Container& container) {
    uint64_t lost = 0;
    for (const auto& [place, counts] : counts_in(container)) lost += counts.lost();
    return lost;
}

void find_unmarked_losses(File& file) {
    const std::vector<Container::Buffer>& buffers = file.container.buffers;
    for (const auto& [place, counts] : counts_in(file.container)) {
        const auto buffer = std::ranges::find(buffers, place.first, &Container::Buffer::name);
        if (buffer == buffers.end() || counts.recorded + counts.overwritten + counts.dropped == 0) continue;
        uint64_t held = 0;
        bool marked = false;
        if (const auto extent = std::ranges::find(buffer->extents, place.second, &Extent::cpu);
            extent != buffer->extents.end()) {
            PageCursor cursor{file, *buffer, *extent};
            for (Event event; cursor.next(event);) {
                marked |= is_loss(event);
                held += is_loss(event) ? 0 : 1;
            }
        }
        const uint64_t missing = counts.recorded - std::min(held, counts.recorded);
        file.lost_events += missing;
        // Damage is marked where it is, and explains what is missing.
        const bool damaged = marked && !file.problems().empty();
        if ((missing > 0 && !damaged) || counts.dropped > 0 || (counts.overwritten > 0 && !marked))
            file.incomplete_cpus.insert(place);
    }
}

}  // namespace vtrace::tracedat
