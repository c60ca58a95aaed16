// Empties the host's rings, on as many threads as that takes.
//
// The caller's thread begins alone, and starts another whenever the work has lasted a little longer. So a quiet host
// has one thread however many CPUs it has, and a busy one loses no events to a thread that cannot keep up.
#pragma once

#include <atomic>
#include <deque>
#include <functional>

#include "common/base/units.h"
#include "common/ftrace/ring.h"
#include "daemon/host/thread_events.h"

namespace vtrace::daemon {

class RingReaders {
public:
    // Called on several threads at once, but on one at a time for any CPU, whose pages come in order.
    using Take = std::function<void(uint32_t cpu, std::string_view pages, std::span<const ThreadEvent> events)>;

    RingReaders(ThreadEventDecoder decoder, uint32_t cpus, Take take);

    // At most `ring_bytes` of each, in case this very work fills it again. True if it found any page.
    bool drain(std::span<ftrace::Ring* const> rings, uint64_t ring_bytes);

private:
    struct Reader {
        ThreadEventDecoder decoder;
        std::vector<char> buffer = std::vector<char>(256 * KiB);
    };
    struct Round {
        std::span<ftrace::Ring* const> rings;
        uint64_t ring_bytes = 0;
        std::atomic<size_t> next{0};
        std::atomic<bool> found{false};
    };

    void read(Reader& reader, Round& round, const std::function<void()>& after_piece);

    Take take_;
    ThreadEventDecoder unused_decoder_;
    std::deque<Reader> readers_;
    std::vector<ThreadEventDecoder::Holder> holders_;  // by CPU
};

}  // namespace vtrace::daemon
