// The structure of a trace.dat file, version 6 or 7: where its metadata, options and pages are.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "common/base/byte_reader.h"
#include "common/base/file.h"
#include "common/base/mapped_file.h"
#include "common/format/page.h"
#include "common/format/tracedat.h"

namespace vtrace::tracedat {

class Container {
public:
    static constexpr uint32_t cpu_limit = 8192;

    struct RawOption {
        Option id;
        std::string payload;
    };
    struct Buffer {
        std::string name;  // empty for the top buffer
        uint32_t page_size = 0;
        bool compressed = false;
        std::vector<Extent> extents;
    };

    // Throws Errc::bad_file if nothing can be read; lesser damage goes into `problems`.
    explicit Container(const fs::path& file);

    // A metadata block, uncompressed and laid out as Writer::add_section takes it; empty if absent. Throws if damaged.
    [[nodiscard]] std::string block(Section id) const;
    // Appends `size` bytes to `out`, or throws and leaves it as it was.
    void inflate(std::string_view packed, uint32_t size, std::string& out) const;
    [[nodiscard]] ByteReader reader_of(std::string_view bytes) const { return {bytes, geometry.order}; }
    [[nodiscard]] int fd() const { return fd_.get(); }
    [[nodiscard]] uint64_t size() const { return bytes_.size(); }

    fs::path path;
    PageGeometry geometry;
    std::vector<RawOption> options;  // all but those that give places in the file
    std::vector<Buffer> buffers;
    std::vector<std::string> problems;

private:
    struct Stored {
        Section id{};
        bool compressed = false;
        std::string_view bytes;
        bool whole = true;
    };

    [[nodiscard]] ByteReader at(uint64_t offset) const;
    [[nodiscard]] uint64_t offset_of(std::string_view part) const { return part.data() - bytes_.data(); }
    [[nodiscard]] Stored section_at(uint64_t offset) const;
    [[nodiscard]] std::string unpack(const Stored& stored) const;

    void read_version_6(ByteReader in);
    void read_flyrecord(ByteReader in, std::string_view name, uint32_t cpus);
    void read_version_7(ByteReader in);
    uint64_t read_options(const Stored& section);
    void read_buffer(ByteReader in);
    void add_buffer(Buffer buffer);
    void salvage(uint64_t first_section);
    [[nodiscard]] std::vector<Extent> guess_extents(const Stored& data) const;

    Fd fd_;
    MappedFile mapping_;
    std::string_view bytes_;  // only metadata is read through the mapping, so pages never become resident
    std::string compression_ = "none";
    std::map<Section, Stored> blocks_;
};

// One CPU's pages, in order and uncompressed.
class PageReader {
public:
    PageReader(const Container& file, const Container::Buffer& buffer, Extent extent);

    // Appends some pages to `pages`; false at the end. Throws at damage, and can then be asked for what follows.
    bool read_more(std::string& pages);

private:
    std::string take(uint64_t size);

    const Container& file_;
    uint32_t page_size_;
    bool compressed_;
    uint64_t at_;
    uint64_t left_;  // bytes, or chunks once their count has been read
    bool counted_ = false;
};

}  // namespace vtrace::tracedat
