// The host's latest pages, held in memory for a session that asks for the past.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>

namespace vtrace::daemon {

class RecentPages {
public:
    struct Piece {
        uint64_t read_at;  // on the host's clock
        uint32_t cpu;
        std::string pages;
    };

    // Drops those that were read before `oldest`, and more if they are over `most_bytes`.
    void add(Piece piece, uint64_t oldest, uint64_t most_bytes) {
        bytes_ += piece.pages.size();
        pieces_.push_back(std::move(piece));
        while (!pieces_.empty() && (bytes_ > most_bytes || pieces_.front().read_at < oldest)) {
            was_full_ |= bytes_ > most_bytes;
            whole_since_ = pieces_.front().read_at;
            bytes_ -= pieces_.front().pages.size();
            pieces_.pop_front();
        }
    }

    // Nothing from before `now` is held.
    void clear(uint64_t now) {
        pieces_.clear();
        bytes_ = 0;
        whole_since_ = now;
    }

    [[nodiscard]] const std::deque<Piece>& pieces() const { return pieces_; }
    // The host time from which no page is missing.
    [[nodiscard]] uint64_t whole_since() const { return whole_since_; }
    // Whether pages have been dropped for their size since the last call.
    bool take_fullness() { return std::exchange(was_full_, false); }

private:
    std::deque<Piece> pieces_;
    uint64_t bytes_ = 0;
    uint64_t whole_since_ = 0;
    bool was_full_ = false;
};

}  // namespace vtrace::daemon
