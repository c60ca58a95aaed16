#include "daemon/store/spool.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/error.h"

namespace vtrace::daemon {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_files_per_machine = 100;
// A window outlives its length by this much, so that it is still whole when a guest's death is noticed.
constexpr auto window_margin = 8s;

// What is kept back, below a limit, for the pages that are still in the rings when the session is told to stop.
uint64_t headroom(uint64_t limit) { return std::min(limit / 8, 128 * MiB); }

}  // namespace

Spool::Spool(fs::path directory, SpoolLimits limits, HostClock clock, StoreMeter& meter,
             std::function<void(std::string)> near_limit)
    : directory_{std::move(directory)},
      limits_{limits},
      clock_{clock},
      meter_{meter},
      near_limit_{std::move(near_limit)} {
    fs::create_directory(directory_);
    reserve_space(directory_ / "reserve", reserve_size);
}

Spool::~Spool() { meter_.used -= charged_; }

fs::path Spool::add_part(const PartInfo& info) {
    const std::scoped_lock lock{mutex_};
    const std::string machine = info.role + "/" + info.name;
    const auto same = [&](const auto& entry) { return entry.second.machine == machine; };
    if (static_cast<size_t>(std::ranges::count_if(parts_, same)) >= most_files_per_machine)
        throw LimitReached{"max-files"};
    fs::path part = directory_ / std::to_string(parts_begun_++);
    fs::create_directory(part);
    parts_[part] = {machine, info.is_guest()};
    return part;
}

void Spool::end_part(const fs::path& part) {
    const std::scoped_lock lock{mutex_};
    parts_.at(part).open = false;
}

void Spool::warn(const char* limit) {
    if (near_limit_) std::exchange(near_limit_, nullptr)(limit);
}

void Spool::charge_store(uint64_t size) {
    const uint64_t quota = meter_.quota;
    const uint64_t used = meter_.used + size;
    if (used > quota - headroom(quota)) warn("store-quota");
    if (used > quota) throw LimitReached{"store-quota"};
    if (size >= until_free_check_) {
        const uint64_t floor = meter_.min_free;
        const uint64_t free = fs::space(directory_).available;
        if (floor > 0 && free < floor + headroom(floor) + size) warn("min-free");
        if (floor > 0 && free < floor + size) throw LimitReached{"min-free"};
        until_free_check_ =
            size + std::clamp(free - std::min(free, floor + headroom(floor)), 256 * KiB, 256 * MiB) / 64;
    }
    until_free_check_ -= size;
    meter_.used += size;
    charged_ += size;
}

void Spool::refund_store(uint64_t size) {
    meter_.used -= size;
    charged_ -= size;
}

void Spool::charge_session(const PartState& part, uint64_t size) {
    const uint64_t cap = limits_.max_bytes;
    const uint64_t total = bytes_ + size;
    uint64_t& own = machine_bytes_[part.machine];
    if (!is_window() && total > cap - headroom(cap)) warn("max-size");
    // Half of the headroom is the host's, which stops last.
    if (total > cap - (part.is_guest ? headroom(cap) / 2 : 0)) throw LimitReached{"max-size"};
    // Among several guests, none may hold more than is still free: a flood ends that guest, not the session.
    if (!is_window() && part.is_guest && limits_.guests > 1 && own + size > cap - total) throw LimitReached{"max-size"};
    charge_store(size);
    own += size;
    bytes_ += size;
}

void Spool::charge_pages(const fs::path& part, uint64_t size) {
    const std::scoped_lock lock{mutex_};
    if (is_window()) make_room(size);
    charge_session(parts_.at(part), size);
}

void Spool::charge_overhead(const fs::path& part, uint64_t size, bool counts_for_session) {
    const std::scoped_lock lock{mutex_};
    PartState& state = parts_.at(part);
    // Or a guest could fill the store by describing itself over and over.
    uint64_t own = size;
    for (const auto& [path, other] : parts_) own += other.machine == state.machine ? other.overhead : 0;
    if (own > std::max(limits_.max_bytes / 2, 160 * MiB)) throw LimitReached{"max-size"};
    counts_for_session && !is_window() ? charge_session(state, size) : charge_store(size);
    state.overhead += size;
}

void Spool::refund_overhead(const fs::path& part, uint64_t size) {
    const std::scoped_lock lock{mutex_};
    uint64_t& overhead = parts_.at(part).overhead;
    size = std::min(size, overhead);
    overhead -= size;
    refund_store(size);
}

void Spool::close_segment(const fs::path& path, uint64_t size) {
    if (!is_window()) return;
    const std::scoped_lock lock{mutex_};
    closed_.push_back({path, size, clock_.now()});
    ++parts_.at(path.parent_path()).closed_segments;
}

uint64_t Spool::rotation_size() const {
    if (!is_window()) return segment_size;
    return std::clamp((limits_.keep_bytes > 0 ? limits_.keep_bytes : limits_.max_bytes) / 32, 64 * KiB, segment_size);
}

uint64_t Spool::rotation_interval() {
    const std::scoped_lock lock{mutex_};
    return std::max(clock_.ticks(1s), closed_.empty() ? 0 : (clock_.now() - closed_.front().closed_at) / 16);
}

void Spool::make_room(uint64_t size) {
    const uint64_t most = limits_.max_bytes - 2 * headroom(limits_.max_bytes);
    const uint64_t limit = limits_.keep_bytes > 0 ? std::min(limits_.keep_bytes, most) : most;
    while (bytes_ + size > limit && !closed_.empty()) {
        // Among several guests, one that takes over half of the window pays for it alone.
        const auto greedy = std::ranges::find_if(closed_, [&](const ClosedSegment& segment) {
            const PartState& part = parts_.at(segment.path.parent_path());
            return limits_.guests == 1 || (part.is_guest && machine_bytes_[part.machine] > limit / 2);
        });
        drop(greedy == closed_.end() ? closed_.begin() : greedy);
    }
}

void Spool::expire_segments() {
    const std::scoped_lock lock{mutex_};
    const uint64_t oldest = limits_.keep_time > 0s ? clock_.before(clock_.now(), limits_.keep_time + window_margin) : 0;
    while (!closed_.empty() && closed_.front().closed_at < oldest) drop(closed_.begin());
}

void Spool::drop(const std::deque<ClosedSegment>::iterator& segment) {
    const fs::path part = segment->path.parent_path();
    write_at(open_file(part / "horizon", O_WRONLY | O_CREAT).get(), fmt::format("{:020}", segment->closed_at), 0);
    fs::remove(segment->path);
    PartState& state = parts_.at(part);
    --state.closed_segments;
    machine_bytes_[state.machine] -= segment->size;
    bytes_ -= segment->size;
    refund_store(segment->size);
    closed_.erase(segment);
    remove_if_spent(part);
}

void Spool::remove_if_spent(const fs::path& part) {
    const PartState& state = parts_.at(part);
    if (state.open || state.closed_segments > 0) return;
    fs::remove_all(part);
    refund_store(state.overhead);
    parts_.erase(part);
}

void Spool::share_parts(const fs::path& other_spool, bool guests) {
    const std::scoped_lock lock{mutex_};
    for (const auto& [part, state] : parts_) {
        if (state.is_guest != guests) continue;
        const fs::path copy = other_spool / part.filename();
        fs::create_directory(copy);
        for (const Segment& segment : list_segments(part)) {
            fs::create_hard_link(segment.path,
                                 copy / fmt::format("{}.{}.{}", segment.cpu, segment.sequence, segment.size));
        }
        if (fs::exists(part / "symbols")) fs::create_hard_link(part / "symbols", copy / "symbols");
        for (const char* name : {"notes", "horizon"}) {
            if (const auto content = try_read_file(part / name))
                write_all(open_file(copy / name, O_WRONLY | O_CREAT).get(), *content);
        }
    }
}

}  // namespace vtrace::daemon
