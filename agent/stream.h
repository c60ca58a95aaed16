// One recording's way from the rings to the data lanes.
//
// A lane holds one frame at a time. While the host does not take it, pages stay in the rings, which overwrite and
// count their oldest events: a stalled host costs the guest no time and no memory.
#pragma once

#include <memory>
#include <optional>

#include "agent/boot_buffer.h"
#include "agent/own_turns.h"
#include "agent/port.h"
#include "common/ftrace/recorder.h"
#include "common/wire/frame.h"
#include "common/wire/messages.h"

namespace vtrace::agent {

inline const std::string instance_name = "vtrace";

class Stream {
public:
    // Sets up the recording and sends its metadata, with `drain_control` after each piece. The ports outlive this.
    Stream(const wire::Configure& configure, uint64_t nonce, Port& control, std::vector<Port>& lanes,
           const std::function<void()>& drain_control);

    [[nodiscard]] ftrace::TraceClock clock() const { return clock_; }

    void start();
    // Sends what has been recorded so far, in place of the next timed flush.
    void beat();
    // Sends all that has been recorded so far, then `mark` on every lane.
    void flush(uint64_t mark);
    void stop(uint64_t mark);
    // Stopped, and every byte is with the host.
    [[nodiscard]] bool finished() const;

    // Appends what to wait for, and returns until when. advance() takes the same entries, polled.
    SteadyClock::time_point watch(std::vector<pollfd>& fds);
    void advance(std::span<const pollfd> polled);

private:
    static constexpr size_t everything = SIZE_MAX;
    struct Cpu {
        size_t wanted = 0;  // bytes to take from its ring
        uint64_t reported_loss = 0;
    };

    void send(wire::Type type, uint64_t argument = 0, std::string_view payload = {});
    size_t lane_of(size_t index);
    void want_everything();
    bool send_pages(size_t index);
    size_t take_pages(size_t index, std::span<char> room);
    void report_names_and_losses();
    void send_marks();

    uint64_t nonce_;
    Port& control_;
    std::vector<Port>& lanes_;
    ftrace::TraceClock clock_;
    ftrace::Recorder recorder_;
    std::unique_ptr<BootBuffer> boot_;
    std::optional<OwnTurns> own_turns_;
    std::vector<Cpu> cpus_;
    std::vector<uint64_t> lane_bytes_;
    size_t turn_ = 0;
    std::optional<uint64_t> mark_;
    bool started_ = false;
    bool stopped_ = false;
    bool beaten_ = false;
    bool has_news_ = false;  // pages have been sent since the names and losses were
    SteadyClock::time_point next_flush_;
};

}  // namespace vtrace::agent
