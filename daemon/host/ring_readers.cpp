#include "daemon/host/ring_readers.h"

#include <future>
#include <thread>

namespace vtrace::daemon {
namespace {

using namespace std::chrono_literals;

// Starting a thread takes about a fiftieth of this.
constexpr auto work_of_a_thread = 2ms;
constexpr unsigned most_threads = 16;

}  // namespace

RingReaders::RingReaders(ThreadEventDecoder decoder, uint32_t cpus, Take take)
    : take_{std::move(take)}, unused_decoder_{std::move(decoder)}, readers_{{unused_decoder_}}, holders_(cpus) {}

bool RingReaders::drain(std::span<ftrace::Ring* const> rings, uint64_t ring_bytes) {
    static const size_t threads = std::min(std::thread::hardware_concurrency(), most_threads);
    Round round{rings, ring_bytes};
    std::vector<std::future<void>> helpers;
    read(readers_.front(), round, [&, began = SteadyClock::now()] {
        const size_t working = 1 + helpers.size();
        if (working >= threads || round.next >= rings.size() || SteadyClock::now() - began < working * work_of_a_thread)
            return;
        if (working == readers_.size()) readers_.push_back({unused_decoder_});
        helpers.push_back(std::async([this, &round, &reader = readers_[working]] { read(reader, round, [] {}); }));
    });
    for (std::future<void>& helper : helpers) helper.get();
    return round.found;
}

void RingReaders::read(Reader& reader, Round& round, const std::function<void()>& after_piece) {
    for (size_t index = round.next++; index < round.rings.size(); index = round.next++) {
        ftrace::Ring& ring = *round.rings[index];
        for (uint64_t moved = 0; moved <= round.ring_bytes;) {
            const ftrace::Ring::PagesRead piece = ring.read_pages(reader.buffer);
            if (piece.size == 0) break;
            round.found = true;
            moved += piece.size;
            const std::string_view pages{reader.buffer.data(), piece.size};
            take_(ring.cpu(), pages, reader.decoder.decode(pages, holders_[ring.cpu()]));
            after_piece();
            if (piece.caught_up) break;
        }
    }
}

}  // namespace vtrace::daemon
