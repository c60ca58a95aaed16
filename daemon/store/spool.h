// A session's space while it records: who has written how much, when that is too much, and, for a flight recorder,
// which segments go. Shared by the threads of the session's sources.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "common/base/error.h"
#include "daemon/clock/host_clock.h"
#include "daemon/store/notes.h"
#include "daemon/store/spool_layout.h"

namespace vtrace::daemon {

// The whole store's use and limits.
struct StoreMeter {
    std::atomic<uint64_t> used{0};
    std::atomic<uint64_t> quota{UINT64_MAX};
    std::atomic<uint64_t> min_free{0};
};

// Thrown at a source that may write no more. `limit` is as in the manifest's ended_by.
struct LimitReached : Error {
    explicit LimitReached(const char* name)
        : Error{Errc::no_space, std::string{"The limit '"} + name + "' has been reached.",
                "Remove sessions that are no longer needed, or raise the limit; see vtraced.json(5)."},
          limit{name} {}

    const char* limit;
};

struct SpoolLimits {
    uint64_t max_bytes = 0;
    std::chrono::nanoseconds keep_time{};
    uint64_t keep_bytes = 0;
    size_t guests = 1;

    [[nodiscard]] bool is_window() const { return keep_time.count() > 0 || keep_bytes > 0; }
};

class Spool {
public:
    // Creates `directory`. `near_limit` is called once, on a source's thread, while there is still room to stop in
    // order.
    Spool(fs::path directory, SpoolLimits limits, HostClock clock, StoreMeter& meter,
          std::function<void(std::string)> near_limit);
    Spool(const Spool&) = delete;
    Spool& operator=(const Spool&) = delete;
    ~Spool();

    [[nodiscard]] const HostClock& clock() const { return clock_; }
    [[nodiscard]] bool is_window() const { return limits_.is_window(); }
    [[nodiscard]] uint64_t bytes() const { return bytes_; }
    [[nodiscard]] uint64_t charged() const { return charged_; }
    [[nodiscard]] uint64_t lost_events() const { return lost_; }

    // Gives another spool the files of the guests, or of the other machines, as they are now.
    void share_parts(const fs::path& other_spool, bool guests);

private:
    friend class Part;

    struct PartState {
        std::string machine;
        bool is_guest = false;
        bool open = true;
        uint64_t overhead = 0;  // bytes beside the pages
        size_t closed_segments = 0;
    };
    struct ClosedSegment {
        fs::path path;
        uint64_t size;
        uint64_t closed_at;
    };

    fs::path add_part(const PartInfo& info);
    void end_part(const fs::path& part);
    // Each throws LimitReached before the bytes are written.
    void charge_pages(const fs::path& part, uint64_t size);
    void charge_overhead(const fs::path& part, uint64_t size, bool counts_for_session);
    void refund_overhead(const fs::path& part, uint64_t size);
    void close_segment(const fs::path& path, uint64_t size);
    void expire_segments();
    [[nodiscard]] uint64_t rotation_size() const;
    uint64_t rotation_interval();

    void charge_session(const PartState& part, uint64_t size);
    void charge_store(uint64_t size);
    void refund_store(uint64_t size);
    void warn(const char* limit);
    void make_room(uint64_t size);
    void drop(const std::deque<ClosedSegment>::iterator& segment);
    void remove_if_spent(const fs::path& part);

    const fs::path directory_;
    const SpoolLimits limits_;
    const HostClock clock_;
    StoreMeter& meter_;
    std::function<void(std::string)> near_limit_;

    std::mutex mutex_;
    uint64_t parts_begun_ = 0;
    std::map<fs::path, PartState> parts_;
    std::map<std::string, uint64_t> machine_bytes_;
    std::deque<ClosedSegment> closed_;
    uint64_t until_free_check_ = 0;
    std::atomic<uint64_t> bytes_{0};    // against the session's cap
    std::atomic<uint64_t> charged_{0};  // against the store's quota
    std::atomic<uint64_t> lost_{0};
};

}  // namespace vtrace::daemon
