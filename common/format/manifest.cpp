#include "common/format/manifest.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/text.h"

namespace vtrace {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
void read(const Json& from, const char* key, T& value) {
    if (const auto found = from.find(key); found != from.end() && !found->is_null()) found->get_to(value);
}

// Calls `visit(key, member)` for the members that need no translation.
void plain_members(auto& machine, auto visit) {
    visit("name", machine.name);
    visit("uuid", machine.uuid);
    visit("role", machine.role);
    visit("file", machine.file);
    visit("bytes", machine.bytes);
    visit("lost_events", machine.lost_events);
    visit("ended_by", machine.ended_by);
    visit("agent", machine.agent);
    visit("damaged_pages", machine.damaged_pages);
    visit("buffer_bytes", machine.buffer_bytes);
    visit("pid", machine.pid);
    visit("vcpu_threads", machine.vcpu_threads);
    visit("former_vcpu_threads", machine.former_vcpu_threads);
    visit("taps", machine.taps);
    visit("facts", machine.facts);
    visit("notes", machine.notes);
}

void plain_session_members(auto& manifest, auto visit) {
    visit("format", manifest.format);
    visit("id", manifest.id);
    visit("state", manifest.state);
    visit("origin", manifest.origin);
    visit("ended_by", manifest.ended_by);
    visit("started_usec", manifest.started_usec);
    visit("ended_usec", manifest.ended_usec);
    visit("held_usec", manifest.held_usec);
    visit("saved_for", manifest.saved_for);
    visit("notes", manifest.notes);
    visit("events", manifest.events);
    visit("filter", manifest.filter);
}

Manifest::Machine parse_machine(const Json& from) {
    Manifest::Machine machine;
    plain_members(machine, [&](const char* key, auto& value) { read(from, key, value); });
    if (machine.file.find_first_of(std::string_view{"/\0", 2}) != std::string::npos) {
        throw Error{Errc::bad_file, fmt::format("The manifest names '{}', outside its directory.", machine.file),
                    "Put the file beside session.json and give its name alone."};
    }
    if (const auto clock = from.find("clock"); clock != from.end()) {
        read(*clock, "method", machine.clock.method);
        read(*clock, "error_ns", machine.clock.error_ns);
        read(*clock, "unbounded_ns", machine.clock.unbounded);
    }
    std::string trace_id;
    read(from, "trace_id", trace_id);
    machine.trace_id = to_number<uint64_t>(trace_id, 16).value_or(0);
    return machine;
}

}  // namespace

std::vector<Manifest::VcpuThread> Manifest::Machine::all_vcpu_threads() const {
    std::vector<VcpuThread> all = former_vcpu_threads;
    for (uint32_t cpu = 0; cpu < vcpu_threads.size(); ++cpu) {
        if (vcpu_threads[cpu] > 0) all.emplace_back(cpu, vcpu_threads[cpu]);
    }
    return all;
}

Manifest parse_manifest(std::string_view json) {
    try {
        const Json from = Json::parse(json);
        if (const int format = from.at("format"); format != Manifest::current_format) {
            throw Error{Errc::bad_file,
                        fmt::format("The session has format {}; this vtrace knows format {}.", format,
                                    Manifest::current_format),
                        "Upgrade vtrace."};
        }
        Manifest manifest;
        plain_session_members(manifest, [&](const char* key, auto& value) { read(from, key, value); });
        for (const Json& machine : from.at("machines")) manifest.machines.push_back(parse_machine(machine));
        return manifest;
    } catch (const Json::exception& error) {
        throw Error{Errc::bad_file, fmt::format("The manifest is damaged: {}.", error.what()),
                    "Restart vtraced to rebuild it, or move session.json away to read the trace files without it."};
    }
}

std::string manifest_json(const Manifest& manifest) {
    Json out;
    plain_session_members(manifest, [&](const char* key, const auto& value) { out[key] = value; });
    out["machines"] = Json::array();
    for (const Manifest::Machine& machine : manifest.machines) {
        Json& entry = out["machines"].emplace_back();
        plain_members(machine, [&](const char* key, const auto& value) { entry[key] = value; });
        if (machine.file.empty()) entry["file"] = nullptr;
        entry["clock"] = {{"method", machine.clock.method},
                          {"error_ns", machine.clock.error_ns < 0 ? Json() : Json(machine.clock.error_ns)}};
        if (!machine.clock.unbounded.empty()) entry["clock"]["unbounded_ns"] = machine.clock.unbounded;
        // Text, because many JSON readers round integers above 2^53.
        entry["trace_id"] = fmt::format("{:x}", machine.trace_id);
    }
    return out.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string guest_file_name(std::string_view guest, size_t earlier_files) {
    const std::string suffix = earlier_files == 0 ? "" : fmt::format("@{}", earlier_files + 1);
    return fmt::format("trace-{}{}.dat", escape_file_name(guest), suffix);
}

}  // namespace vtrace
