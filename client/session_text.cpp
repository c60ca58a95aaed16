#include "client/session_text.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include "client/watch_verbs.h"
#include "common/base/file.h"
#include "common/base/local_time.h"
#include "common/base/units.h"
#include "common/format/manifest.h"

namespace vtrace::client {
namespace {

using Names = std::vector<std::string>;

// A flight recorder is as long as what it holds, however long it has run.
std::string length_of(const Properties& session) {
    if (const auto held = session.get<uint64_t>("HeldUSec")) return format_duration(std::chrono::microseconds{held});
    const std::chrono::microseconds started{session.get<uint64_t>("StartedUSec")};
    const std::chrono::microseconds ended{session.get<uint64_t>("EndedUSec")};
    if (started.count() == 0) return {};
    return format_duration((ended.count() != 0 ? ended : std::chrono::system_clock::now().time_since_epoch()) -
                           started);
}

// For the reasons that a user has not asked for.
std::string explain_end(const std::string& reason) {
    static const std::map<std::string, std::string> explanations{
        {"max-size", "it reached the size limit. Raise --max-size, record fewer events, or use --keep-last"},
        {"max-files", "it was restarted too many times"},
        {"store-quota", "the store reached its quota. Remove sessions, or raise 'store.quota' in vtraced.json"},
        {"min-free", "the disk is nearly full ('store.min_free' in vtraced.json). Free some space"},
        {"disk-full", "the disk is full. Free some space"},
        {"daemon-stop", "vtraced was stopped"},
        {"daemon-crash", "vtraced crashed or was killed"},
        {"protocol-error", "the guest broke the protocol"},
        {"error", "of an error"},
        {"shutdown", "the guest shut down"},
        {"destroyed", "the guest was destroyed"},
        {"crashed", "the guest crashed"},
        {"migrated", "the guest migrated away"},
        {"reboot", "the guest rebooted"},
        {"saved", "the guest was saved"},
        {"shared", "another session began or ended sharing its agent, which then starts anew"},
        {"agent-exit", "its agent exited"},
        {"disconnected", "the connection to its agent broke"},
    };
    const auto found = explanations.find(reason);
    return found == explanations.end() ? "" : fmt::format("{} ({}).", found->second, reason);
}

std::string shortcomings(const Manifest& manifest) {
    std::string text;
    if (const std::string why = explain_end(manifest.ended_by); !why.empty())
        text += "The session ended because " + why + "\n";
    for (const std::string& note : manifest.notes) text += note + "\n";
    for (const Manifest::Machine& machine : manifest.machines) {
        const std::string label = machine.file.find('@') == std::string::npos ? machine.name : machine.file;
        const std::string why = explain_end(machine.ended_by);
        if (!why.empty() && machine.ended_by != manifest.ended_by)
            text += fmt::format("{}: Its recording ended because {}\n", label, why);
        if (machine.lost_events > 0) {
            text += fmt::format(
                "{}: {} events were lost, because they came faster than they could be stored. Give a --buffer-size "
                "above {}, or record fewer events.\n",
                label, machine.lost_events, format_size(machine.buffer_bytes));
        }
        if (machine.damaged_pages > 0)
            text += fmt::format("{}: {} damaged page(s) were left out.\n", label, machine.damaged_pages);
        for (const std::string& note : machine.notes) text += fmt::format("{}: {}\n", label, note);
    }
    return text;
}

void print_manifest_json(const Invocation& call, const std::string& manifest, const Properties& session) {
    Json out = Json::parse(manifest);
    out["directory"] = session.get("Directory");
    if (session.get("State") != "complete") {
        const Json live = session_json(session);
        for (const char* key : {"bytes", "lost_events", "stalled", "warnings"}) out[key] = live[key];
    }
    print_json(call, out);
}

Table machine_table(const Manifest& manifest) {
    Table table{{"MACHINE", "FILE", ">SIZE", ">LOST", "CLOCK", ">ERROR", "ENDED BY"}};
    for (const Manifest::Machine& machine : manifest.machines) {
        table.add({machine.name, machine.file, format_size(machine.bytes), std::to_string(machine.lost_events),
                   machine.clock.method,
                   machine.clock.error_ns < 0 ? "" : format_duration(std::chrono::nanoseconds{machine.clock.error_ns}),
                   machine.ended_by});
    }
    return table;
}

}  // namespace

std::string local_time(uint64_t usec) {
    return usec == 0 ? "" : fmt::format("{:%F %T}", local_calendar_time(static_cast<time_t>(usec / 1'000'000)));
}

std::vector<Properties> sorted_sessions(Daemon& daemon) {
    std::map<std::pair<uint64_t, std::string>, Properties> by_start;
    for (Properties& session : daemon.objects("Session")) {
        std::pair key{session.get<uint64_t>("StartedUSec"), session.get("Id")};
        by_start.emplace(std::move(key), std::move(session));
    }
    std::vector<Properties> sessions;
    sessions.reserve(by_start.size());
    for (auto& [started, session] : by_start) sessions.push_back(std::move(session));
    return sessions;
}

Json session_json(const Properties& session) {
    return {{"id", session.get("Id")},
            {"state", session.get("State")},
            {"origin", session.get("Origin")},
            {"guests", session.get<Names>("Guests")},
            {"stalled", session.get<Names>("Stalled")},
            {"warnings", session.get<Names>("Warnings")},
            {"started_usec", session.get<uint64_t>("StartedUSec")},
            {"ended_usec", session.get<uint64_t>("EndedUSec")},
            {"held_usec", session.get<uint64_t>("HeldUSec")},
            {"ended_by", session.get("EndedBy")},
            {"bytes", session.get<uint64_t>("Bytes")},
            {"lost_events", session.get<uint64_t>("LostEvents")},
            {"directory", session.get("Directory")},
            {"verdict", verdict_json(session)}};
}

Table session_table(const std::vector<Properties>& sessions) {
    std::vector<std::string> headers{"SESSION", "STATE", "ORIGIN", ">LENGTH", ">SIZE", ">LOST", "ENDED BY", "GUESTS"};
    const bool has_verdicts =
        std::ranges::any_of(sessions, [](const Properties& session) { return !verdict_text(session).empty(); });
    if (has_verdicts) headers.emplace_back("VERDICT");
    Table table{headers};
    for (const Properties& session : sessions) {
        std::vector<std::string> row{session.get("Id"),
                                     session.get<Names>("Stalled").empty() ? session.get("State") : "stalled",
                                     session.get("Origin"),
                                     length_of(session),
                                     format_size(session.get<uint64_t>("Bytes")),
                                     std::to_string(session.get<uint64_t>("LostEvents")),
                                     session.get("EndedBy"),
                                     fmt::to_string(fmt::join(session.get<Names>("Guests"), ", "))};
        if (has_verdicts) row.push_back(verdict_text(session));
        table.add(std::move(row));
    }
    return table;
}

void print_session(const Invocation& call, Daemon& daemon, const Path& session) {
    const Properties properties = daemon.properties(session, "Session");
    const auto text = daemon.call<std::string>(session, "Session.Describe");
    if (!call.json.empty()) {
        print_manifest_json(call, text, properties);
        return;
    }

    const Manifest manifest = parse_manifest(text);
    begin_text(call);
    const auto line = [](const char* key, const std::string& value) {
        if (!value.empty()) fmt::print("{:>11}: {}\n", key, printable(value));
    };
    fmt::print("Session {}\n", printable(properties.get("Id")));
    line("state", manifest.state);
    line("guests", fmt::to_string(fmt::join(properties.get<Names>("Guests"), ", ")));
    line("stalled", fmt::to_string(fmt::join(properties.get<Names>("Stalled"), ", ")));
    line("events", fmt::to_string(fmt::join(manifest.events, ", ")));
    line("filter", manifest.filter);
    line("started", local_time(manifest.started_usec));
    line("length", length_of(properties));
    line("ended by", manifest.ended_by);
    line("size", format_size(properties.get<uint64_t>("Bytes")));
    line("lost events", std::to_string(properties.get<uint64_t>("LostEvents")));
    line("directory", properties.get("Directory"));
    if (manifest.state == "complete") fmt::print("\n{}", machine_table(manifest).render());
    std::string remarks = manifest.state == "complete" ? shortcomings(manifest) : properties.get("ErrorMessage");
    for (const std::string& warning : properties.get<Names>("Warnings")) remarks += "\n" + warning;
    for (const Json& verdict : Json::parse(text).value("verdicts", Json::array())) {
        remarks += "\n" + verdict.value("summary", "");
        if (const std::string remedy = verdict.value("remedy", ""); !remedy.empty()) remarks += "\n  Try: " + remedy;
    }
    if (!remarks.empty()) fmt::print("\n");
    for (const std::string_view remark : split(remarks, "\n")) fmt::print("{}\n", printable(remark));
}

void print_when_complete(const Invocation& call, Daemon& daemon, const Path& session) {
    while (daemon.watched(session).get("State") != "complete") daemon.wait();
    const Properties& properties = daemon.watched(session);
    std::string text;
    try {
        text = daemon.call<std::string>(session, "Session.Describe");
    } catch (const Error&) {
        if (call.host) throw;
        // A daemon that is shutting down exits as soon as it has sealed.
        text = read_file(fs::path{properties.get("Directory")} / manifest_name);
    }
    print_remarks(shortcomings(parse_manifest(text)));
    if (call.json.empty()) {
        fmt::print("{}\n", printable(properties.get("Directory")));
    } else {
        print_manifest_json(call, text, properties);
    }
}

}  // namespace vtrace::client
