// What a guest can send to vtraced, or a host to the agent: frames, and the messages in them.
#include <cstdlib>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/wire/frame.h"
#include "common/wire/messages.h"
#include "daemon/store/task_table.h"

namespace {

using namespace vtrace;

template <typename... Messages>
void parse_as(std::string_view payload) {
    const auto attempt = [&]<typename Message>() {
        try {
            const std::string again = wire::serialize(wire::parse<Message>(payload));
            if (wire::serialize(wire::parse<Message>(again)) != again) std::abort();
        } catch (const Error& error) {
            if (error.code() != Errc::protocol) std::abort();
        }
    };
    (attempt.template operator()<Messages>(), ...);
}

size_t count_frames(wire::Decoder decoder, std::string_view stream, size_t piece) {
    size_t frames = 0;
    try {
        for (size_t at = 0; at < stream.size(); at += piece) {
            decoder.feed(stream.substr(at, piece));
            while (decoder.next_frame()) ++frames;
        }
    } catch (const Error&) {
        return frames;
    }
    return frames;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view input{reinterpret_cast<const char*>(data), size};
    // No fuzzer guesses a checksum, so real headers are put among its bytes, with lengths that it chooses.
    std::string stream;
    for (const std::string_view piece : split(input, "|")) {
        stream +=
            wire::encode(wire::Type::metadata, piece.size() % 2, 0, std::string(static_cast<uint8_t>(piece[0]), 'x'))
                .substr(0, wire::header_size);
        stream += piece;
    }
    for (const wire::Decoder& decoder : {wire::Decoder{1}, wire::Decoder{}}) {
        if (count_frames(decoder, stream, 7) != count_frames(decoder, stream, stream.size())) std::abort();
    }

    using namespace wire;
    parse_as<Hello, Welcome, Configure, ftrace::Layout, Started, Loss, Failure, Pong, Mark>(input);
    daemon::TaskTable tasks;
    tasks.add_lines(input);
    tasks.emit_lines([](std::string_view lines) {
        if (!lines.ends_with('\n') || lines.find('\0') != std::string_view::npos) std::abort();
    });
    if (const std::string shown = printable(input); valid_utf8(shown) != shown) std::abort();
    return 0;
}
