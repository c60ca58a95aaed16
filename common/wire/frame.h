// Frames of the agent protocol (docs/protocol.md). Bytes in, bytes out; no I/O.
//
// A channel may begin with the remains of an earlier connection, cut anywhere. So a header can be recognised by
// itself, through its magic and checksum, and carries the nonce of the connection that it belongs to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace vtrace::wire {

constexpr uint16_t protocol_version = 1;
constexpr size_t header_size = 32;
constexpr uint32_t max_control_payload = 128 * 1024;
constexpr uint32_t max_pages_payload = 1024 * 1024;

enum class Type : uint16_t {
    // Host to agent. `hello` and `welcome` keep their numbers, and the header its layout, in every version.
    hello = 1,
    list_events = 2,
    configure = 3,
    start = 4,
    ping = 5,
    flush = 6,
    stop = 7,
    beat = 8,
    receipt = 9,
    // Agent to host, on the control port.
    welcome = 33,
    error = 34,
    stranger = 35,
    metadata = 36,
    listed = 37,
    configured = 38,
    started = 39,
    pong = 40,
    loss = 41,
    flushed = 42,
    // Agent to host, on a data lane.
    lane_ready = 65,
    pages = 66,
    mark = 67,
};

struct Header {
    Type type{};
    uint64_t nonce = 0;
    uint64_t argument = 0;
    uint32_t length = 0;
    uint16_t version = protocol_version;

    bool operator==(const Header&) const = default;
};

struct Frame {
    Header header;
    std::string payload;

    bool operator==(const Frame&) const = default;
};

void write_header(char* to, const Header& header);
std::string encode(Type type, uint64_t nonce, uint64_t argument = 0, std::string_view payload = {});

// Cuts a byte stream into headers and payloads, skipping whatever lies between frames.
class Decoder {
public:
    // The host's side: only frames of this connection count.
    explicit Decoder(uint64_t nonce) : nonce_{nonce} {}
    // The agent's side: frames of any connection count. Commands are text and cannot hold the magic, so a payload
    // that does is the stump of a frame, and is dropped.
    Decoder() = default;

    void feed(std::string_view bytes);

    // The next whole frame. Throws Errc::protocol if it claims more than max_control_payload.
    std::optional<Frame> next_frame();

    // For readers that move payloads themselves: the next header, then up to `size` of the bytes behind it.
    std::optional<Header> next_header();
    std::string_view take(size_t size);

    [[nodiscard]] size_t buffered() const { return buffer_.size() - start_; }
    [[nodiscard]] uint64_t skipped() const { return skipped_; }

private:
    std::optional<Header> find_header();
    void skip(size_t size);

    std::optional<uint64_t> nonce_;
    std::string buffer_;
    size_t start_ = 0;
    uint64_t skipped_ = 0;
};

}  // namespace vtrace::wire
