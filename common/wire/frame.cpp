#include "common/wire/frame.h"

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/hash.h"

namespace vtrace::wire {
namespace {

// 0xf7 occurs in no UTF-8 text.
constexpr std::string_view magic = "\xf7VTR";
constexpr size_t checksum_at = header_size - 4;

uint32_t checksum(const char* header) { return hash_of({header, checksum_at}) >> 32; }

std::optional<Header> read_header(const char* from) {
    if (load<uint32_t>(from + checksum_at) != checksum(from)) return std::nullopt;
    return Header{static_cast<Type>(load<uint16_t>(from + 6)), load<uint64_t>(from + 8), load<uint64_t>(from + 16),
                  load<uint32_t>(from + 24), load<uint16_t>(from + 4)};
}

}  // namespace

void write_header(char* to, const Header& header) {
    magic.copy(to, magic.size());
    store(to + 4, header.version);
    store(to + 6, static_cast<uint16_t>(header.type));
    store(to + 8, header.nonce);
    store(to + 16, header.argument);
    store(to + 24, header.length);
    store(to + checksum_at, checksum(to));
}

std::string encode(Type type, uint64_t nonce, uint64_t argument, std::string_view payload) {
    std::string frame(header_size, '\0');
    write_header(frame.data(), {type, nonce, argument, static_cast<uint32_t>(payload.size())});
    return frame += payload;
}

void Decoder::feed(std::string_view bytes) {
    buffer_.erase(0, start_);
    start_ = 0;
    buffer_ += bytes;
}

void Decoder::skip(size_t size) {
    start_ += size;
    skipped_ += size;
}

std::optional<Header> Decoder::find_header() {
    while (buffered() >= header_size) {
        const size_t at = buffer_.find(magic, start_);
        if (at != start_) {
            skip((at == std::string::npos ? buffer_.size() - (magic.size() - 1) : at) - start_);
            continue;
        }
        const auto header = read_header(buffer_.data() + start_);
        if (header && header->nonce == nonce_.value_or(header->nonce)) return header;
        // A stale frame's length is not to be believed: its payload may never have been sent.
        skip(1);
    }
    return std::nullopt;
}

std::optional<Header> Decoder::next_header() {
    const auto header = find_header();
    if (header) start_ += header_size;
    return header;
}

std::string_view Decoder::take(size_t size) {
    const auto bytes = std::string_view{buffer_}.substr(start_, size);
    start_ += bytes.size();
    return bytes;
}

std::optional<Frame> Decoder::next_frame() {
    while (const auto header = find_header()) {
        const auto payload = std::string_view{buffer_}.substr(start_ + header_size, header->length);
        const bool too_long = header->length > max_control_payload;
        if (!nonce_ && (too_long || payload.find(magic[0]) != std::string_view::npos)) {
            skip(header_size);
            continue;
        }
        if (too_long) {
            throw Error{Errc::protocol, "A message of " + std::to_string(header->length) +
                                            " bytes is over the limit of " + std::to_string(max_control_payload) + "."};
        }
        if (payload.size() < header->length) break;
        start_ += header_size;
        return Frame{*header, std::string{take(header->length)}};
    }
    return std::nullopt;
}

}  // namespace vtrace::wire
