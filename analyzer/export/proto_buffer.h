// A buffer for protozero. With a std::string, each of its many small appends is a call into the C++ library.
#pragma once

#include <cstring>
#include <protozero/basic_pbf_writer.hpp>
#include <string_view>
#include <vector>

namespace vtrace {

struct ProtoBuffer {
    std::vector<char> room;
    size_t size = 0;

    [[nodiscard]] std::string_view bytes() const { return {room.data(), size}; }

    // Returns where the new bytes begin.
    char* extend(size_t count) {
        if (size + count > room.size()) [[unlikely]]
            grow(count);
        size += count;
        return room.data() + size - count;
    }

    void push_back(char byte) { *extend(1) = byte; }
    [[gnu::noinline]] void grow(size_t count) { room.resize(2 * (size + count)); }
};

}  // namespace vtrace

template <>
struct protozero::buffer_customization<vtrace::ProtoBuffer> {
    using Buffer = vtrace::ProtoBuffer;

    static size_t size(const Buffer* buffer) { return buffer->size; }
    static void append(Buffer* buffer, const char* data, size_t count) {
        if (count > 0) std::memcpy(buffer->extend(count), data, count);
    }
    static void append_zeros(Buffer* buffer, size_t count) { std::memset(buffer->extend(count), 0, count); }
    // Only ever to fewer bytes.
    static void resize(Buffer* buffer, size_t size) { buffer->size = size; }
    static void reserve_additional(Buffer* /*buffer*/, size_t /*size*/) {}
    static void erase_range(Buffer* buffer, size_t from, size_t to) {
        std::memmove(at_pos(buffer, from), at_pos(buffer, to), buffer->size - to);
        buffer->size -= to - from;
    }
    static char* at_pos(Buffer* buffer, size_t position) { return buffer->room.data() + position; }
    static void push_back(Buffer* buffer, char byte) { buffer->push_back(byte); }
};
