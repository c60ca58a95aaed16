#include "common/ftrace/ring.h"

#include <sys/uio.h>

#include <array>
#include <set>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/format/ring_stats.h"

namespace vtrace::ftrace {

Ring::Ring(const fs::path& buffer_directory, uint32_t cpu, PageGeometry geometry)
    : directory_{buffer_directory / "per_cpu" / ("cpu" + std::to_string(cpu))},
      cpu_{cpu},
      geometry_{geometry},
      pipe_{open_file(directory_ / "trace_pipe_raw", O_RDONLY | O_NONBLOCK)} {}

bool Ring::is_filling(short revents) {
    absent_ |= (revents & POLLERR) != 0;
    resting_ = false;
    woken_ = (revents & POLLIN) != 0;
    return woken_;
}

size_t Ring::outcome(ssize_t result) {
    absent_ = result < 0 && errno == ENODEV;
    if (result >= 0) return result;
    if (errno == EAGAIN || errno == EINTR || absent_) return 0;
    const int error = errno;
    throw_errno("read the trace buffer of CPU " + std::to_string(cpu_), error);
}

// The kernel gives one page for each vector, and unlike a splice allocates none.
Ring::PagesRead Ring::read_pages(std::span<char> room) {
    const size_t page = geometry_.page_size;
    const auto length_at = [&](size_t at) { return PageHeader::read(&room[at], geometry_).length; };
    PagesRead read;
    while (!read.caught_up && room.size() - read.size >= page) {
        std::array<iovec, 8> pages;
        const size_t count = std::min(pages.size(), (room.size() - read.size) / page);
        for (size_t index = 0; index < count; ++index) pages[index] = {&room[read.size + index * page], page};
        const size_t size = outcome(::readv(pipe_.get(), pages.data(), static_cast<int>(count)));
        read.size += size;
        // A busy writer never lets the ring run empty. But two pages that it has finished would not fit into one.
        read.caught_up =
            size < count * page || (count > 2 && length_at(read.size - page) + length_at(read.size - 2 * page) <=
                                                     page - geometry_.header_size());
    }
    const bool trickle = read.size <= 2 * page && (read.size == 0 || length_at(read.size - page) < page / 2);
    resting_ = std::exchange(woken_, false) && trickle;
    may_have_lost_ |= !read.caught_up || read.size > page;
    return read;
}

uint64_t Ring::lost_events() {
    if (!std::exchange(may_have_lost_, false)) return lost_;
    return lost_ = std::max(lost_, RingStats{}.add(try_read_file(directory_ / "stats").value_or("")).lost());
}

std::vector<Ring> open_rings(const fs::path& buffer_directory, PageGeometry geometry) {
    std::set<uint32_t> cpus;
    for (const auto& entry : fs::directory_iterator{buffer_directory / "per_cpu"}) {
        if (const auto cpu = to_number<uint32_t>(entry.path().filename().string().substr(3))) cpus.insert(*cpu);
    }
    std::vector<Ring> rings;
    rings.reserve(cpus.size());
    for (const uint32_t cpu : cpus) rings.emplace_back(buffer_directory, cpu, geometry);
    return rings;
}

PageGeometry page_geometry(std::string_view header_page) {
    const auto number = [&](std::string_view field, std::string_view key) {
        const size_t at = header_page.find(key, header_page.find(field));
        const auto value =
            at == std::string_view::npos
                ? std::nullopt
                : to_number<uint32_t>(header_page.substr(0, header_page.find(';', at)).substr(at + key.size()));
        if (!value)
            throw Error{Errc::failed, "The kernel's events/header_page has an unknown layout.", "Upgrade vtrace."};
        return *value;
    };
    return {number(" data;", "offset:") + number(" data;", "size:"), number(" commit;", "size:"), std::endian::native};
}

}  // namespace vtrace::ftrace
