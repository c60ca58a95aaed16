#include "client/bus.h"
#include "client/output.h"
#include "client/session_text.h"
#include "client/watch_verbs.h"
#include "common/base/file.h"
#include "common/ftrace/event_pattern.h"

namespace vtrace::client {
namespace {

Json guest_json(const Properties& guest) {
    const std::string session = guest.get("Session");
    return {{"name", guest.get("Name")},
            {"uuid", guest.get("UUID")},
            {"state", guest.get("State")},
            {"channel", guest.get("Channel")},
            {"agent", guest.get("Agent")},
            {"enabled", guest.get<bool>("Enabled")},
            {"session", session.empty() ? Json() : Json(session)}};
}

std::string libvirt_problem(Daemon& daemon) { return daemon.properties(Daemon::root, "Manager").get("LibvirtProblem"); }

template <typename... Arguments>
int change_guest(const Invocation& call, const std::string& method, const Arguments&... arguments) {
    Daemon daemon{call};
    const auto advice = daemon.call<std::string>(daemon.guest(call.names[0]), method, arguments...);
    if (!call.json.empty()) print_json(call, {{"advice", split(advice, "\n")}});
    if (!call.quiet) print_remarks(advice);
    return 0;
}

// vtraced is given the socket's file, never a path to open as root.
sdbus::UnixFd socket_file(const std::string& path) {
    const Fd file = open_file(path, O_PATH);
    if (fs::is_socket(path) && ::access(path.c_str(), W_OK) == 0) return sdbus::UnixFd{file.get()};
    throw Error{Errc::invalid_argument, path + " is not a socket that you may connect to.",
                "Give the path of QEMU's '-chardev socket,server=on'."};
}

// Of one guest, or of all.
Json lost_evidence(Daemon& daemon, const std::optional<std::string>& guest = {}) {
    Json all = Json::array();
    for (const auto& entry : daemon.properties(Daemon::root, "Manager")
                                 .get<std::vector<std::tuple<uint64_t, std::string, std::string>>>("LostEvidence")) {
        if (!guest || std::get<1>(entry) == guest)
            all.push_back(
                {{"usec", std::get<0>(entry)}, {"guest", std::get<1>(entry)}, {"message", std::get<2>(entry)}});
    }
    return all;
}

void print_lost_evidence(const Json& all) {
    if (!all.empty()) fmt::print("\nNot kept:\n");
    for (const Json& entry : all) {
        std::string message = entry["message"];
        std::ranges::replace(message, '\n', ' ');
        fmt::print("{}  {}\n", local_time(entry["usec"]), printable(message));
    }
}

int overview(const Invocation& call, Daemon& daemon) {
    const Properties manager = daemon.properties(Daemon::root, "Manager");
    const std::string problem = manager.get("LibvirtProblem");
    std::vector<Properties> open = sorted_sessions(daemon);
    const size_t all = open.size();
    std::erase_if(open, [](const Properties& session) { return session.get("State") == "complete"; });
    if (!call.json.empty()) {
        Json out{{"version", manager.get("Version")},      {"libvirt_connected", problem.empty()},
                 {"stored_sessions", all - open.size()},   {"sessions", Json::array()},
                 {"lost_evidence", lost_evidence(daemon)}, {"watches", watches_json(daemon)}};
        for (const Properties& session : open) out["sessions"].push_back(session_json(session));
        print_json(call, out);
        return 0;
    }
    begin_text(call);
    fmt::print("vtraced {}, {}\n{} open and {} stored session(s).\n", manager.get("Version"),
               problem.empty() ? "connected to libvirt." : "not connected to libvirt: " + printable(problem),
               open.size(), all - open.size());
    print_watches(watches_json(daemon));
    if (!open.empty()) fmt::print("\n{}", session_table(open).render());
    for (const Properties& session : open) {
        for (const std::string& warning : session.get<std::vector<std::string>>("Warnings"))
            fmt::print("{}: {}\n", session.get("Id"), printable(warning.substr(0, warning.find('\n'))));
    }
    print_lost_evidence(lost_evidence(daemon));
    return 0;
}

}  // namespace

int list(const Invocation& call) {
    Daemon daemon{call};
    daemon.call(Daemon::root, "Manager.Refresh");
    std::multimap<std::string, Json> guests;
    for (const Properties& guest : daemon.objects("Guest")) guests.emplace(guest.get("Name"), guest_json(guest));
    Table table{{"GUEST", "STATE", "CHANNEL", "AGENT", "ON BOOT", "SESSION"}};
    Json out{{"guests", Json::array()}};
    for (const auto& [name, guest] : guests) {
        out["guests"].push_back(guest);
        table.add({name, guest["state"], guest["channel"], guest["agent"], guest["enabled"] ? "yes" : "no",
                   guest["session"].is_null() ? "" : guest["session"]});
    }
    print_listing(call, table, "guest", out);
    if (const std::string problem = libvirt_problem(daemon); !problem.empty())
        print_remarks("This list may be out of date. " + problem);
    return 0;
}

int status(const Invocation& call) {
    Daemon daemon{call};
    if (call.names.empty()) return overview(call, daemon);
    const auto found = [](auto look_up) -> std::optional<Path> {
        try {
            return look_up();
        } catch (const Error& error) {
            if (error.code() != Errc::no_such_guest && error.code() != Errc::no_such_session) throw;
            return std::nullopt;
        }
    };
    const std::string& name = call.names[0];
    const auto session = found([&] { return daemon.session(name); });
    const bool by_id = session && name.find(daemon.properties(*session, "Session").get("Id")) != std::string::npos;
    const auto guest = by_id ? std::nullopt : found([&] { return daemon.guest(name); });
    if (!guest && !session)
        throw Error{Errc::no_such_session, "There is no guest or session '" + name + "'.",
                    "See 'vtracectl list' and 'vtracectl sessions'."};

    if (guest) {
        Json shown = guest_json(daemon.properties(*guest, "Guest"));
        shown["lost_evidence"] = lost_evidence(daemon, shown["name"].get<std::string>());
        if (!call.json.empty()) {
            print_json(call, shown);
            return 0;
        }
        fmt::print("{} ({})\n", printable(shown["name"].get<std::string>()), shown["uuid"].get<std::string>());
        for (const char* key : {"state", "channel", "agent"})
            fmt::print("{:>11}: {}\n", key, shown[key].get<std::string>());
        fmt::print("{:>11}: {}\n", "on boot", shown["enabled"] ? "captured" : "not captured");
        print_lost_evidence(shown["lost_evidence"]);
        if (session) fmt::print("\n");
    }
    if (session) print_session(call, daemon, *session);
    return 0;
}

int events(const Invocation& call) {
    if (call.names.size() > 2)
        throw UsageError{"Give one guest, and at most one pattern.\nPut a pattern with * in quotes."};
    Daemon daemon{call};
    auto events = daemon.call<std::vector<std::string>>(daemon.guest(call.names[0]), "Guest.ListEvents");
    if (call.names.size() > 1) {
        const auto patterns = ftrace::split_patterns({call.names[1]});
        std::erase_if(events, [&](const std::string& event) {
            return std::ranges::none_of(
                patterns, [&](const std::string& pattern) { return ftrace::event_matches(pattern, event); });
        });
        if (events.empty())
            throw Error{Errc::no_such_event, "No event matches '" + call.names[1] + "'.",
                        "Try '*" + call.names[1] + "*', or no pattern."};
    }
    std::ranges::sort(events);
    if (call.json.empty()) {
        begin_text(call);
        for (const std::string& event : events) fmt::print("{}\n", printable(event));
    } else {
        print_json(call, {{"events", events}});
    }
    return 0;
}

int setup(const Invocation& call) {
    return call.undo ? change_guest(call, "Guest.UndoSetup") : change_guest(call, "Guest.Setup", call.fifo);
}

int enable(const Invocation& call) { return change_guest(call, "Guest.Enable", session_options(call)); }

int disable(const Invocation& call) { return change_guest(call, "Guest.Disable"); }

int install_agent(const Invocation& call) { return change_guest(call, "Guest.InstallAgent"); }

int attach(const Invocation& call) {
    if (call.pid.empty() ? call.control.empty() || call.data.empty() : !call.control.empty() || !call.data.empty())
        throw UsageError{"attach needs either --pid, or both --control and --data.\nSee 'vtracectl attach --help'."};
    const auto pid = to_number<int32_t>(trim(call.pid));
    if (!call.pid.empty() && pid.value_or(0) <= 0)
        throw UsageError{"--pid: '" + call.pid + "' is not the id of one process.\nGive one number, as ps shows it."};
    if (call.host && !pid) throw UsageError{"Sockets cannot be handed over ssh.\nRun 'vtracectl attach' on that host."};
    Daemon daemon{call};
    const auto guest =
        pid ? daemon.call<Path>(Daemon::root, "Manager.AttachProcess", call.names[0], static_cast<uint32_t>(*pid))
            : daemon.call<Path>(Daemon::root, "Manager.AttachGuest", call.names[0], socket_file(call.control),
                                socket_file(call.data));
    if (!call.json.empty()) print_json(call, guest_json(daemon.properties(guest, "Guest")));
    return 0;
}

int detach(const Invocation& call) {
    Daemon daemon{call};
    daemon.call(daemon.guest(call.names[0]), "Guest.Detach");
    return 0;
}

}  // namespace vtrace::client
