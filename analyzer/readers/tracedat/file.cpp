#include "analyzer/readers/tracedat/file.h"

#include <fmt/core.h>

#include "analyzer/readers/tracedat/cpu_counts.h"
#include "analyzer/readers/tracedat/event_format.h"
#include "analyzer/readers/tracedat/page_cursor.h"
#include "common/base/text.h"

namespace vtrace::tracedat {
namespace {

File::Guest parse_guest(ByteReader in) {
    File::Guest guest{std::string{in.c_string()}, in.get<uint64_t>()};
    const auto count = in.get<uint32_t>();
    if (count > Container::cpu_limit) throw Error{Errc::bad_file, "It has too many vCPUs."};
    guest.threads.assign(count, -1);
    for (uint32_t entry = 0; entry < count; ++entry) {
        const auto cpu = in.get<uint32_t>();
        const auto thread = in.get<int32_t>();
        if (cpu < count) guest.threads[cpu] = thread;
    }
    return guest;
}

}  // namespace

void File::guarded(std::string_view part, auto read) {
    try {
        read();
    } catch (const Error& error) {
        add_problem(fmt::format("Cannot read {}. {}", part, error.what()));
    }
}

File::File(const fs::path& path) : container{path} {
    may_read_ahead = true;
    for (const std::string& problem : container.problems) add_problem(problem);
    unknown_ = &add_type({"vtrace", "unknown", {{.name = "id", .size = 2, .order = container.geometry.order}}});
    guarded("the page layout", [&] { read_page_layout(); });
    guarded("ftrace's own event formats", [&] {
        const std::string block = container.block(Section::ftrace_events);
        if (ByteReader in = container.reader_of(block); !block.empty()) read_formats(in, "ftrace");
    });
    guarded("all event formats", [&] {
        const std::string block = container.block(Section::event_formats);
        ByteReader in = container.reader_of(block);
        for (auto systems = in.get<uint32_t>(); systems > 0; --systems) read_formats(in, in.c_string());
    });
    guarded("the task names", [&] { read_task_names(); });
    for (const auto& option : container.options) {
        guarded(fmt::format("option {}", static_cast<int>(option.id)), [&] { read_option(option); });
    }
    lost_events = counted_losses(container);
    if (clock.dated) time_base = TimeBase::unix_epoch;
    if (!clock.counts_nanoseconds()) time_base = TimeBase::ticks;
    for (const auto& buffer : container.buffers) {
        if (!buffer.extents.empty()) cpu_count = std::max(cpu_count, buffer.extents.back().cpu + 1);
    }
}

// The file's header gives user space's `long`; pages use the kernel's.
void File::read_page_layout() {
    const std::string block = container.block(Section::header_info);
    if (block.empty()) return;
    ByteReader in = container.reader_of(block);
    in.c_string();
    PageGeometry& geometry = container.geometry;
    for (const Field& field : parse_fields(in.sized<uint64_t>(), geometry.order, geometry.long_size)) {
        if (field.name == "commit" && (field.size == 4 || field.size == 8)) geometry.long_size = field.size;
    }
}

void File::read_formats(ByteReader& in, std::string_view system) {
    for (auto count = in.get<uint32_t>(); count > 0; --count) {
        auto format = parse_event_format(system, in.sized<uint64_t>(), in.order, container.geometry.long_size);
        if (!format) {
            add_problem("An event format is damaged; its events are called 'unknown'.");
        } else if (type_of(format->id) == unknown_) {
            if (format->id >= by_id_.size()) by_id_.resize(format->id + 1, unknown_);
            by_id_[format->id] = &add_type(std::move(format->type));
        }
    }
}

void File::read_task_names() {
    const std::string block = container.block(Section::cmdlines);
    if (block.empty()) return;
    for (const std::string_view line : split(container.reader_of(block).sized<uint64_t>(), "\n")) {
        const size_t space = line.find(' ');
        const std::string_view name = line.substr(space + 1);
        if (space == std::string_view::npos || name == "<...>") continue;
        tasks.set(to_number<int32_t>(line.substr(0, space)).value_or(0), name);
    }
}

void File::read_option(const Container::RawOption& option) {
    ByteReader in = container.reader_of(option.payload);
    const std::string text = option.payload.substr(0, option.payload.find('\0'));
    switch (option.id) {
        case Option::date:
            clock.offset += std::strtoll(text.c_str(), nullptr, 0) * 1000;
            clock.dated = true;
            break;
        case Option::offset: clock.offset += std::strtoll(text.c_str(), nullptr, 0); break;
        case Option::trace_clock:
            if (const size_t open = text.find('['); open != std::string::npos) {
                clock.name = text.substr(open + 1, text.find(']') - open - 1);
            }
            break;
        case Option::uname: uname = text; break;
        case Option::cpu_count: cpu_count = std::min(in.get<uint32_t>(), Container::cpu_limit); break;
        case Option::trace_id: trace_id = in.get<uint64_t>(); break;
        case Option::time_shift: clock.shift = TimeShift::parse(in); break;
        case Option::guest:
            guests.push_back(parse_guest(in));
            // trace-cmd knows no name for a guest that was given by its address.
            if (guests.back().name.empty()) guests.back().name = fmt::format("unnamed-{}", guests.size());
            break;
        case Option::tsc2nsec: {
            const TscScale scale{in.get<uint32_t>(), in.get<uint32_t>()};
            if (scale.shift > 32) throw Error{Errc::bad_file, "Its TSC scale is out of range."};
            clock.scale = scale;
            break;
        }
        default: break;
    }
}

std::vector<std::unique_ptr<Cursor>> File::cursors() {
    std::vector<std::unique_ptr<Cursor>> all;
    for (const auto& buffer : container.buffers) {
        for (const Extent& extent : buffer.extents) all.push_back(std::make_unique<PageCursor>(*this, buffer, extent));
    }
    return all;
}

// Lines are `ADDRESS TYPE NAME` in kallsyms and `0xADDRESS : "TEXT"` in printk_formats.
File::AddressTable File::read_addresses(Section id) {
    AddressTable table;
    guarded("the kernel's symbols", [&] {
        const std::string block = container.block(id);
        if (block.empty()) return;
        for (std::string_view line : split(container.reader_of(block).sized<uint32_t>(), "\n")) {
            if (line.starts_with("0x")) line.remove_prefix(2);
            const size_t space = line.find(' ');
            const auto address = to_number<uint64_t>(line.substr(0, space), 16);
            if (!address || *address == 0 || space == std::string_view::npos || space + 4 > line.size()) continue;
            const std::string_view rest = line.substr(space + 3);
            table.emplace_back(
                *address, id == Section::printk ? rest.substr(1, rest.size() - 2) : rest.substr(0, rest.find('\t')));
        }
    });
    std::ranges::stable_sort(table, {}, &AddressTable::value_type::first);
    return table;
}

std::string_view File::symbol_at(uint64_t address) {
    constexpr uint64_t largest_function = 1 << 20;
    if (!symbols_) symbols_ = read_addresses(Section::kallsyms);
    const auto after = std::ranges::upper_bound(*symbols_, address, {}, &AddressTable::value_type::first);
    if (after == symbols_->begin() || address - after[-1].first > largest_function) return {};
    return after[-1].second;
}

std::string_view File::string_at(uint64_t address) {
    if (!strings_) strings_ = read_addresses(Section::printk);
    const auto found = std::ranges::lower_bound(*strings_, address, {}, &AddressTable::value_type::first);
    return found != strings_->end() && found->first == address ? found->second : std::string_view{};
}

}  // namespace vtrace::tracedat
