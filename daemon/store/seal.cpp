#include "daemon/store/seal.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "daemon/store/part_log.h"
#include "daemon/store/seal_clock.h"
#include "daemon/store/seal_pages.h"
#include "daemon/store/spool_layout.h"
#include "daemon/store/used_symbols.h"

namespace vtrace::daemon {
namespace {

using namespace std::chrono_literals;
using Machine = Manifest::Machine;

// What a part needs to know of the rest of its session.
struct Setting {
    const SessionInfo& session_info;
    uint64_t batch_bytes;
    uint64_t host_trace_id = 0;
    uint64_t host_horizon = 0;
    fs::path host_part;
    std::vector<Machine> guests;
};

std::optional<Manifest> read_manifest(const fs::path& file) {
    const std::string text = try_read_file(file).value_or("");
    if (!nlohmann::json::accept(text)) return std::nullopt;
    return parse_manifest(text);
}

// The host time from which this part is kept. A page spans under a second, and goes with its first event; so these
// margins keep all of the window, and keep the host's side of every guest event.
uint64_t window_start(const fs::path& part, const PartInfo& info, const Setting& setting) {
    const HostClock host{info.host_tsc_khz};
    uint64_t start = std::max(read_first_time(part), setting.host_horizon);
    if (setting.session_info.keep_ns > 0) {
        start = std::max(start, host.before(setting.session_info.window_end,
                                            std::chrono::nanoseconds{setting.session_info.keep_ns} + 500ms));
    }
    return info.is_guest() ? start : host.before(start, 1s);
}

void write_metadata(tracedat::Writer& writer, const fs::path& part, PartLog& part_log) {
    using tracedat::Section;
    writer.add_headers(part_log.header_page, part_log.header_event);
    writer.add_formats(part_log.formats);
    writer.add_text(Section::kallsyms, [&](const auto& emit) {
        if (fs::exists(part / "symbols")) read_pieces(open_file(part / "symbols", O_RDONLY).get(), emit);
    });
    writer.add_text(Section::printk, [&](const auto& emit) { emit(part_log.printk); });
    writer.add_text(Section::cmdlines, [&](const auto& emit) { part_log.tasks.emit_lines(emit); });
    writer.add_text_option(tracedat::Option::uname, part_log.info.layout.uname);
    writer.add_trace_id(part_log.info.trace_id);
    for (uint32_t cpu = 0; cpu < part_log.info.layout.cpus; ++cpu) {
        writer.add_text_option(tracedat::Option::cpu_stat,
                               fmt::format("CPU: {}\noverrun: {}\n", cpu, part_log.lost[cpu]));
    }
}

Machine describe(const PartInfo& info, const SessionInfo& session_info) {
    Machine machine{.name = info.name,
                    .uuid = info.uuid,
                    .role = name_of(info.kind),
                    .ended_by = info.ended_by.empty() ? session_info.ended_by : info.ended_by,
                    .clock = {"none"},
                    .trace_id = info.trace_id,
                    .agent = info.agent,
                    .buffer_bytes = info.layout.buffer_bytes,
                    .pid = info.pid,
                    .vcpu_threads = info.vcpu_threads,
                    .taps = info.taps,
                    .notes = info.remarks};
    for (const auto& [cpu, thread] : info.former_threads) machine.former_vcpu_threads.emplace_back(cpu, thread);
    for (const Fact& fact : info.facts) machine.facts[fact.name] = fact.value;
    if (!info.complete && info.layout.cpus > 0 && machine.ended_by != "snapshot") {
        machine.notes.emplace_back(
            "The recording was cut off: events that had not reached the disk are neither here nor counted as lost.");
    }
    return machine;
}

// The bytes are stamped by the host's clock, and kept as they came.
Machine write_bytes_draft(const fs::path& part, const PartInfo& info, const Setting& setting) {
    Machine machine = describe(info, setting.session_info);
    const Fd draft = open_file(part / "draft", O_WRONLY | O_CREAT);
    machine.bytes = copy_bytes(part, draft, setting.batch_bytes);
    check(::fdatasync(draft.get()), "write " + info.bytes_file);
    machine.file = info.bytes_file;
    machine.clock = {"reference", 0};
    return machine;
}

// Writes the part's trace file as `draft`. The machine gets `file` as its file, unless it never described itself.
Machine write_draft(const fs::path& part, const PartInfo& info, const std::string& file, const Setting& setting) {
    if (!info.bytes_file.empty()) return write_bytes_draft(part, info, setting);
    Machine machine = describe(info, setting.session_info);
    if (info.layout.cpus == 0) return machine;

    const HostClock host{info.host_tsc_khz};
    const uint64_t start = window_start(part, info, setting);
    PartLog part_log = read_part_log(part / "notes", start);
    const ftrace::TraceClock own_clock = ftrace::clock_named(info.layout.clock);
    GuestClock clock;
    uint64_t first_time = start;
    machine.clock = {"reference", 0};
    if (info.is_guest()) {
        clock = seal_clock(part, info, std::move(part_log.clock), start, setting.host_part);
        first_time = start == 0 ? 0 : clock.guest_time(start);
        machine.clock = {clock.method,
                         clock.error_ns < 0 ? -1 : clock.error_ns + static_cast<int64_t>(info.extra_error_ns),
                         clock.unbounded};
        std::ranges::copy(clock.remarks, std::back_inserter(machine.notes));
    }

    const Draft earlier = state_of_draft(part);
    if (earlier == Draft::untouched) keep_used_symbols(part, info.layout.geometry());
    const Fd draft = open_file(part / "draft", O_WRONLY | O_CREAT);
    tracedat::Writer writer{draft.get(), info.layout.geometry(), earlier != Draft::plain};
    write_metadata(writer, part, part_log);
    if (own_clock == ftrace::TraceClock::tsc && host.tsc_khz != 0) writer.add_tsc_scale(host.scale());
    if (!clock.cpus.empty()) writer.add_time_shift(setting.host_trace_id, clock.cpus);
    if (!info.is_guest()) {
        for (const Machine& guest : setting.guests) writer.add_guest(guest.name, guest.trace_id, guest.vcpu_threads);
    }
    machine.damaged_pages = copy_pages(part, draft, writer, info.layout, first_time, setting.batch_bytes);
    writer.finish(info.layout.clock, info.layout.cpus);
    check(::fdatasync(draft.get()), "write " + file);

    machine.file = file;
    for (const auto& extent : writer.extents()) machine.bytes += extent.page_bytes;
    for (const auto& [cpu, lost] : part_log.lost) machine.lost_events += lost;
    return machine;
}

Machine seal_part(const fs::path& session, const fs::path& part, const PartInfo& info, const std::string& file,
                  const Setting& setting) {
    auto result = read_manifest(part / "result");
    if (!result) {
        result = Manifest{.machines = {write_draft(part, info, file, setting)}};
        replace_file(part / "result", manifest_json(*result));
    }
    const Machine& machine = result->machines.at(0);
    if (!machine.file.empty() && fs::exists(part / "draft")) fs::rename(part / "draft", session / machine.file);
    for (const Segment& segment : list_segments(part)) fs::remove(segment.path);
    return machine;
}

// An attempt that gave no file adds nothing where the same QEMU process has one, except for what went wrong.
void drop_empty_attempts(std::vector<Machine>& guests) {
    for (auto attempt = guests.begin(); attempt != guests.end();) {
        const auto last = std::find_if(guests.rbegin(), guests.rend(), [&](const Machine& other) {
            return other.name == attempt->name && (other.pid == attempt->pid || attempt->pid == 0) &&
                   other.facts == attempt->facts && !other.file.empty();
        });
        if (!attempt->file.empty() || last == guests.rend()) {
            ++attempt;
            continue;
        }
        std::ranges::copy(attempt->notes, std::back_inserter(last->notes));
        attempt = guests.erase(attempt);
    }
}

void seal_inventory(const fs::path& session, const fs::path& part, const PartInfo& info, const Setting& setting,
                    Manifest& manifest) {
    std::ranges::copy(info.remarks, std::back_inserter(manifest.notes));
    if (info.bytes_file.empty()) return;
    if (seal_part(session, part, info, info.bytes_file, setting).bytes == 0) fs::remove(session / info.bytes_file);
}

void seal_parts(const fs::path& session, Setting setting, Manifest& manifest) {
    std::vector<std::pair<fs::path, PartInfo>> parts;
    for (const fs::path& part : list_parts(session / "spool")) {
        PartLog part_log = read_part_log(part / "notes");
        if (part_log.info.kind == PartKind::none) continue;
        if (part_log.info.kind == PartKind::host) {
            setting.host_trace_id = part_log.info.trace_id;
            setting.host_part = part;
        }
        if (!part_log.info.is_guest()) setting.host_horizon = std::max(setting.host_horizon, read_horizon(part));
        parts.emplace_back(part, std::move(part_log.info));
    }

    // The guests go first, because the host's file lists them.
    for (const auto& [part, info] : parts) {
        if (!info.is_guest()) continue;
        const auto has_file = [&name = info.name](const Machine& other) {
            return other.name == name && !other.file.empty();
        };
        const std::string file = guest_file_name(info.name, std::ranges::count_if(setting.guests, has_file));
        setting.guests.push_back(seal_part(session, part, info, file, setting));
    }
    drop_empty_attempts(setting.guests);
    for (const auto& [part, info] : parts) {
        if (info.kind == PartKind::inventory) {
            seal_inventory(session, part, info, setting, manifest);
        } else if (!info.is_guest()) {
            manifest.machines.push_back(seal_part(session, part, info, "trace.dat", setting));
        }
    }
    std::ranges::copy(setting.guests, std::back_inserter(manifest.machines));
}

// A size limit can leave a window far shorter than was asked for.
void describe_window(const fs::path& spool, const SessionInfo& session_info, Manifest& manifest) {
    const std::vector<fs::path> parts = list_parts(spool);
    if ((session_info.keep_ns == 0 && session_info.keep_bytes == 0) || session_info.window_end == 0 || parts.empty())
        return;
    uint64_t whole_since = session_info.began_at;
    for (const fs::path& part : parts) whole_since = std::max(whole_since, read_horizon(part));
    const HostClock host{read_part_log(parts.front() / "notes").info.host_tsc_khz};
    const std::chrono::nanoseconds asked{session_info.keep_ns};
    std::chrono::nanoseconds held{host.to_ns(session_info.window_end - std::min(session_info.window_end, whole_since))};
    if (asked > 0s) held = std::min(held, asked);
    manifest.held_usec = std::max<int64_t>(held / 1us, 1);
    if (held < asked && whole_since > session_info.began_at) manifest.notes.push_back(short_window_note(held, asked));
}

void release_reserves(const fs::path& spool) {
    fs::remove(spool / "reserve");
    for (const fs::path& part : list_parts(spool)) fs::remove(part / "reserve");
}

int64_t last_write_usec(const fs::path& spool) {
    auto newest = fs::last_write_time(spool);
    for (const auto& entry : fs::recursive_directory_iterator{spool})
        newest = std::max(newest, entry.last_write_time());
    return std::chrono::duration_cast<std::chrono::microseconds>(
               std::chrono::file_clock::to_sys(newest).time_since_epoch())
        .count();
}

}  // namespace

Manifest seal(const fs::path& session, SessionInfo ending, uint64_t batch_bytes) {
    const fs::path spool = session / "spool";
    std::optional<Manifest> manifest = read_manifest(session / manifest_name);
    if (!manifest) {
        SessionInfo session_info = read_session_info(session);
        if (session_info.manifest.empty()) {
            if (!fs::exists(spool))
                throw Error{Errc::bad_file, "The session's manifest and journal are both damaged.",
                            "Its trace files can still be read."};
            if (ending.ended_by.empty()) ending.ended_by = "daemon-crash";
            if (ending.ended_usec == 0) ending.ended_usec = last_write_usec(spool);
            release_reserves(spool);
            if (session_info.ended_by.empty()) append_session_info(session, session_info = std::move(ending));
            Manifest sealed = manifest_of(session.filename(), session_info);
            describe_window(spool, session_info, sealed);
            seal_parts(session, {session_info, batch_bytes}, sealed);
            sync_path(session);
            session_info.manifest = manifest_json(sealed);
            append_session_info(session, session_info);
        }
        replace_file(session / manifest_name, session_info.manifest);
        manifest = parse_manifest(session_info.manifest);
    }
    fs::remove_all(spool);
    return *manifest;
}

Manifest manifest_of(const std::string& id, const SessionInfo& session_info) {
    return {.id = id,
            .origin = session_info.origin,
            .ended_by = session_info.ended_by,
            .started_usec = session_info.started_usec,
            .ended_usec = session_info.ended_usec,
            .saved_for = session_info.saved_for,
            .notes = session_info.notes,
            .events = session_info.events,
            .filter = session_info.filter};
}

std::string short_window_note(std::chrono::nanoseconds held, std::chrono::nanoseconds asked) {
    return fmt::format(
        "The window holds only {} of the {} that were asked for, because of its size limit or the room in the store. "
        "Raise --max-size or 'store.quota', or record fewer events.",
        format_duration(held), format_duration(asked));
}

bool never_began(const fs::path& session) {
    if (!fs::exists(session / "spool") || !read_session_info(session).ended_by.empty()) return false;
    const auto holds_pages = [](const fs::path& part) {
        if (read_part_log(part / "notes").info.kind == PartKind::inventory) return false;
        return !list_segments(part).empty() || fs::exists(part / "draft") || fs::exists(part / "result");
    };
    return !fs::exists(session / manifest_name) && std::ranges::none_of(list_parts(session / "spool"), holds_pages);
}

std::optional<Manifest> read_sealed(const fs::path& session) {
    return fs::exists(session / "spool") ? std::nullopt : read_manifest(session / manifest_name);
}

}  // namespace vtrace::daemon
