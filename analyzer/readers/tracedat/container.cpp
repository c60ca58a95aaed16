#include "analyzer/readers/tracedat/container.h"

#include <fmt/core.h>
#include <zlib.h>
#include <zstd.h>

#include <set>

#include "common/base/units.h"

namespace vtrace::tracedat {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t largest_block = 64 * MiB;
constexpr uint64_t largest_chunk = 16 * MiB;
constexpr size_t buffer_limit = 256;
constexpr auto latency_option = static_cast<Option>(22);

[[noreturn]] void damaged(const std::string& why) { throw Error{Errc::bad_file, why}; }

[[noreturn]] void refuse_latency() {
    throw Error{Errc::invalid_argument, "It holds a latency tracer's text, not events.",
                "Read it with 'trace-cmd report'."};
}

uint32_t checked_page_size(uint32_t size) {
    if (!std::has_single_bit(size) || size < 64 || size > MiB) damaged(fmt::format("Its page size is {}.", size));
    return size;
}

bool is_block(Section id) { return id >= Section::header_info && id <= Section::cmdlines; }

void skip_formats(ByteReader& in) {
    for (auto count = in.get<uint32_t>(); count > 0; --count) in.sized<uint64_t>();
}

void skip_block(ByteReader& in, Section id) {
    if (id == Section::header_info) {
        for (int part = 0; part < 2; ++part) {
            in.c_string();
            in.sized<uint64_t>();
        }
    } else if (id == Section::ftrace_events) {
        skip_formats(in);
    } else if (id == Section::event_formats) {
        for (auto systems = in.get<uint32_t>(); systems > 0; --systems) {
            in.c_string();
            skip_formats(in);
        }
    } else {
        in.take(id == Section::cmdlines ? in.get<uint64_t>() : in.get<uint32_t>());
    }
}

}  // namespace

Container::Container(const fs::path& file) : path{file}, fd_{open_file(file, O_RDONLY | O_NONBLOCK)} {
    if (!fs::is_regular_file(file)) damaged("It is not a regular file.");
    mapping_ = MappedFile{fd_.get()};
    bytes_ = mapping_.bytes();
    if (bytes_.empty()) damaged("It is empty.");
    if (!bytes_.starts_with(magic)) {
        throw Error{Errc::bad_file, "It is not a trace.dat file.", "Name a text trace itself, not its directory."};
    }

    ByteReader in = at(magic.size());
    const std::string_view version = in.c_string();
    in.order = geometry.order = in.get<uint8_t>() != 0 ? std::endian::big : std::endian::little;
    geometry.long_size = in.get<uint8_t>() == 4 ? 4 : 8;
    geometry.page_size = checked_page_size(in.get<uint32_t>());
    if (version == "6") {
        read_version_6(in);
    } else if (version == "7") {
        read_version_7(in);
    } else {
        damaged(fmt::format("It has version {:.8}; versions 6 and 7 are known.", version));
    }
}

ByteReader Container::at(uint64_t offset) const {
    ByteReader in = reader_of(bytes_);
    in.take(offset);
    return in;
}

void Container::read_version_6(ByteReader in) {
    for (const Section id : {Section::header_info, Section::ftrace_events, Section::event_formats, Section::kallsyms,
                             Section::printk, Section::cmdlines}) {
        const std::string_view start = in.rest;
        skip_block(in, id);
        blocks_[id] = {id, false, start.substr(0, start.size() - in.rest.size())};
    }
    const auto cpus = in.get<uint32_t>();
    std::vector<ByteReader> instances;
    if (in.rest.starts_with("options  \0"sv)) {
        in.c_string();
        while (const auto id = in.get<uint16_t>()) {
            const std::string_view payload = in.sized<uint32_t>();
            if (static_cast<Option>(id) == Option::buffer) {
                instances.push_back(reader_of(payload));
            } else {
                options.push_back({static_cast<Option>(id), std::string{payload}});
            }
        }
    }
    options.push_back({Option::cpu_count, Encoder{geometry.order}.put<uint32_t>(cpus).bytes});
    read_flyrecord(in, "", cpus);
    for (ByteReader instance : instances) {
        try {
            const auto offset = instance.get<uint64_t>();
            read_flyrecord(at(offset), instance.c_string(), cpus);
        } catch (const Error& error) {
            problems.push_back(fmt::format("A named buffer is left out. {}", error.what()));
        }
    }
}

void Container::read_flyrecord(ByteReader in, std::string_view name, uint32_t cpus) {
    const std::string_view kind = in.take(10);
    if (kind.starts_with("latency")) refuse_latency();
    if (kind != "flyrecord\0"sv) damaged("Its list of CPUs is missing.");
    Buffer buffer{std::string{name}, geometry.page_size};
    for (uint32_t cpu = 0; cpu < cpus; ++cpu) buffer.extents.push_back({cpu, in.get<uint64_t>(), in.get<uint64_t>()});
    add_buffer(std::move(buffer));
}

void Container::add_buffer(Buffer buffer) {
    std::erase_if(buffer.extents, [](const Extent& extent) { return extent.size == 0; });
    std::ranges::sort(buffer.extents, {}, &Extent::cpu);
    if (std::ranges::adjacent_find(buffer.extents, {}, &Extent::cpu) != buffer.extents.end()) {
        damaged("It lists a CPU twice.");
    }
    if (!buffer.extents.empty() && buffer.extents.back().cpu >= cpu_limit) {
        damaged(fmt::format("It has more than {} CPUs.", cpu_limit));
    }
    if (const auto same = std::ranges::find(buffers, buffer.name, &Buffer::name); same != buffers.end()) {
        *same = std::move(buffer);
        return;
    }
    if (buffers.size() == buffer_limit) damaged(fmt::format("It has more than {} buffers.", buffer_limit));
    buffers.push_back(std::move(buffer));
}

void Container::read_version_7(ByteReader in) {
    compression_ = in.c_string();
    in.c_string();
    if (compression_ != "none" && compression_ != "zstd" && compression_ != "zlib") {
        damaged(fmt::format("It is compressed with '{:.16}'; zstd and zlib are known.", compression_));
    }
    auto next = in.get<uint64_t>();
    try {
        for (std::set<uint64_t> seen; next != 0 && seen.insert(next).second;) next = read_options(section_at(next));
    } catch (const Error& error) {
        if (error.code() != Errc::bad_file) throw;
        problems.push_back(fmt::format("The index at byte {} is cut off or damaged. {}", next, error.what()));
    }
    if (buffers.empty() || !blocks_.contains(Section::event_formats)) salvage(offset_of(in.rest));
    if (!blocks_.contains(Section::event_formats)) damaged("It is cut off or damaged: its event formats are missing.");
}

Container::Stored Container::section_at(uint64_t offset) const {
    ByteReader in = at(offset);
    const auto id = static_cast<Section>(in.get<uint16_t>());
    const bool compressed = (in.get<uint16_t>() & 1) != 0;
    in.get<uint32_t>();
    const auto length = in.get<uint64_t>();
    return {id, compressed, in.rest.substr(0, length), length <= in.rest.size()};
}

uint64_t Container::read_options(const Stored& section) {
    if (section.id != Section::options) damaged("It is not a list of options.");
    const std::string bytes = unpack(section);
    for (ByteReader in = reader_of(bytes);;) {
        const auto id = static_cast<Option>(in.get<uint16_t>());
        ByteReader payload = reader_of(in.sized<uint32_t>());
        if (id == Option::done) return payload.get<uint64_t>();
        if (id == latency_option) refuse_latency();
        if (id == Option::buffer) {
            read_buffer(payload);
        } else if (const auto block_id = static_cast<Section>(id); is_block(block_id)) {
            blocks_[block_id] = section_at(payload.get<uint64_t>());
        } else {
            options.push_back({id, std::string{payload.rest}});
        }
    }
}

void Container::read_buffer(ByteReader in) {
    Buffer buffer;
    buffer.compressed = section_at(in.get<uint64_t>()).compressed;
    buffer.name = in.c_string();
    in.c_string();
    const auto page_size = in.get<uint32_t>();
    buffer.page_size = buffer.name.empty() ? geometry.page_size : checked_page_size(page_size);
    for (auto count = in.get<uint32_t>(); count > 0; --count) {
        buffer.extents.push_back({in.get<uint32_t>(), in.get<uint64_t>(), in.get<uint64_t>()});
    }
    add_buffer(std::move(buffer));
}

// The index is written last, so a cut-off file has none. The sections still follow one another.
void Container::salvage(uint64_t first_section) {
    constexpr uint64_t header_size = 16;
    for (uint64_t offset = first_section; offset + header_size <= size();) {
        Stored section = section_at(offset);
        if (section.id == Section::cpu_data && section.bytes.empty()) section.bytes = at(offset + header_size).rest;
        if (is_block(section.id) && section.whole) blocks_.emplace(section.id, section);
        if (section.id == Section::cpu_data && buffers.empty()) {
            add_buffer({"", geometry.page_size, section.compressed, guess_extents(section)});
            problems.emplace_back("Events were recovered without the index, so their CPU numbers are a guess.");
        }
        if (section.bytes.empty()) break;
        offset += header_size + section.bytes.size();
    }
}

// Each CPU starts on a page boundary. Compressed ones give their length; otherwise time steps back at the next CPU.
std::vector<Extent> Container::guess_extents(const Stored& data) const {
    const uint64_t page = geometry.page_size;
    const uint64_t end = offset_of(data.bytes) + data.bytes.size();
    std::vector<Extent> extents;
    uint64_t latest = ~uint64_t{0};
    for (uint64_t offset = offset_of(data.bytes); extents.size() < cpu_limit;) {
        offset = (offset + page - 1) / page * page;
        if (offset + geometry.header_size() > end) break;
        const uint64_t start = offset;
        const auto cpu = static_cast<uint32_t>(extents.size());
        if (data.compressed) {
            offset += 4;
            for (auto chunks = at(start).get<uint32_t>(); chunks > 0 && offset + 8 <= end; --chunks) {
                offset += uint64_t{8} + at(offset).get<uint32_t>();
            }
            extents.push_back({cpu, start, offset - start});
            continue;
        }
        offset += page;
        const PageHeader header = PageHeader::read(bytes_.data() + start, geometry);
        if (header.length == 0) continue;
        if (header.time < latest || extents.empty()) extents.push_back({cpu, start, 0});
        extents.back().size = offset - extents.back().offset;
        latest = header.time;
    }
    return extents;
}

void Container::inflate(std::string_view packed, uint32_t size, std::string& out) const {
    if (size > largest_block) damaged(fmt::format("A compressed part claims to hold {}.", format_size(size)));
    const size_t before = out.size();
    out.resize(before + size);
    char* const room = out.data() + before;
    uLongf made = size;
    if (compression_ == "zstd") {
        thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context{ZSTD_createDCtx(), ZSTD_freeDCtx};
        made = ZSTD_decompressDCtx(context.get(), room, size, packed.data(), packed.size());
    } else if (::uncompress(reinterpret_cast<Bytef*>(room), &made, reinterpret_cast<const Bytef*>(packed.data()),
                            packed.size()) != Z_OK) {
        made = ~uLongf{0};
    }
    if (made == size) return;
    out.resize(before);
    damaged("Compressed data does not unpack.");
}

std::string Container::unpack(const Stored& stored) const {
    if (!stored.compressed) return std::string{stored.bytes.substr(0, largest_block)};
    ByteReader in = reader_of(stored.bytes);
    const auto packed_size = in.get<uint32_t>();
    const auto plain_size = in.get<uint32_t>();
    std::string plain;
    inflate(in.take(packed_size), plain_size, plain);
    return plain;
}

std::string Container::block(Section id) const {
    const auto found = blocks_.find(id);
    if (found == blocks_.end()) return {};
    if (found->second.id != id) damaged("The index points at something else.");
    return unpack(found->second);
}

PageReader::PageReader(const Container& file, const Container::Buffer& buffer, Extent extent)
    : file_{file},
      page_size_{buffer.page_size},
      compressed_{buffer.compressed},
      at_{std::min(extent.offset, file.size())},
      left_{extent.size} {}

std::string PageReader::take(uint64_t size) {
    if (size > largest_chunk || size > file_.size() - at_) {
        left_ = 0;
        damaged(fmt::format("The file is cut off or damaged at byte {}.", at_));
    }
    std::string bytes(size, '\0');
    at_ += read_at(file_.fd(), bytes.data(), size, at_);
    return bytes;
}

bool PageReader::read_more(std::string& pages) {
    const std::endian order = file_.geometry.order;
    if (compressed_ && !std::exchange(counted_, true)) left_ = load<uint32_t>(take(4).data(), order);
    if (left_ == 0) return false;
    if (compressed_) {
        --left_;
        const std::string sizes = take(8);
        const std::string packed = take(load<uint32_t>(sizes.data(), order));
        const auto size = load<uint32_t>(sizes.data() + 4, order);
        if (size == 0 || size > largest_chunk || size % page_size_ != 0) {
            left_ = 0;
            damaged(fmt::format("The file is damaged before byte {}.", at_));
        }
        file_.inflate(packed, size, pages);
        return true;
    }
    // Whole pages up to a cut; the call after them meets the cut and throws.
    const uint64_t readable = std::max<uint64_t>((file_.size() - at_) / page_size_ * page_size_, page_size_);
    const uint64_t size = std::min({left_, readable, std::max<uint64_t>(64 * KiB, page_size_)});
    left_ -= size;
    pages += take(size);
    pages.append((page_size_ - size % page_size_) % page_size_, '\0');
    return true;
}

}  // namespace vtrace::tracedat
