// The events that `trace_event=` on the kernel command line has put into the top-level buffer.
//
// They are restamped with the recording's clock and sent ahead of each CPU's own pages, so the host sees one stream.
#pragma once

#include <map>
#include <memory>

#include "common/format/page_builder.h"
#include "common/ftrace/ring.h"
#include "common/ftrace/trace_clock.h"

namespace vtrace::agent {

class BootBuffer {
public:
    // Null unless the command line's events are still on, and stamped by a clock that can be related to ours.
    static std::unique_ptr<BootBuffer> find(ftrace::TraceClock clock, PageGeometry geometry);
    BootBuffer(ftrace::TraceClock clock, std::string boot_clock, PageGeometry geometry);
    BootBuffer(const BootBuffer&) = delete;
    BootBuffer& operator=(const BootBuffer&) = delete;
    ~BootBuffer();

    [[nodiscard]] const std::vector<std::string>& events() const { return events_; }

    // Relates the two clocks. Call it as late as possible, since the time since find() sets the accuracy.
    void calibrate();
    // The recording's own buffer has taken over at `time`: ends the command line's tracing there.
    void close(uint64_t time);

    [[nodiscard]] uint64_t first_time() const { return first_time_; }
    [[nodiscard]] uint64_t error_ns() const { return error_ns_; }

    // About `size` bytes of this CPU's pages; empty when it has no more.
    std::string next_pages(uint32_t cpu, size_t size);
    uint64_t lost_events(uint32_t cpu);

private:
    struct Cpu {
        ftrace::Ring ring;
        PageBuilder builder;
        bool finished = false;
    };

    [[nodiscard]] ftrace::Pairing pair_with_boot_clock() const;
    [[nodiscard]] uint64_t restamp(uint64_t time) const;

    ftrace::TraceClock clock_;
    std::string boot_clock_;
    PageGeometry geometry_;
    std::vector<std::string> events_;
    std::map<uint32_t, Cpu> cpus_;

    ftrace::Pairing first_ns_;
    ftrace::Pairing first_;
    ftrace::Pairing anchor_{0, 0, 0};
    long double rate_ = 1;
    uint64_t error_ns_ = 0;
    uint64_t first_time_ = 0;
    uint64_t end_ = 0;
};

}  // namespace vtrace::agent
