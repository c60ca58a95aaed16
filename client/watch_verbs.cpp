#include "client/watch_verbs.h"

#include "common/base/units.h"

namespace vtrace::client {
namespace {

using std::chrono::microseconds;

void report_change(const Invocation& call, Daemon& daemon) {
    if (!call.json.empty()) print_json(call, {{"watches", watches_json(daemon)}});
}

}  // namespace

int watch(const Invocation& call) {
    Values options;
    if (!call.stall.empty()) set_option(options, "StallUSec", option_usec("--stall", call.stall));
    if (!call.keep_last.empty()) set_option(options, "KeepLastUSec", option_usec("--keep-last", call.keep_last));
    set_option(options, "Agent", call.agent);
    Daemon daemon{call};
    daemon.call(Daemon::root, "Watcher.Watch", call.names, call.all, options);
    report_change(call, daemon);
    return 0;
}

int unwatch(const Invocation& call) {
    Daemon daemon{call};
    daemon.call(Daemon::root, "Watcher.Unwatch", call.names, call.all);
    report_change(call, daemon);
    return 0;
}

Json watches_json(Daemon& daemon) {
    Json all = Json::array();
    for (nlohmann::json& values : daemon.properties(Daemon::root, "Watcher").get<nlohmann::json>("Watches")) {
        const Properties entry = {.values = std::move(values)};
        all.push_back({{"guest", entry.get("Guest").empty() ? Json() : Json(entry.get("Guest"))},
                       {"watched", entry.get<bool>("Watched")},
                       {"stall_usec", entry.get<uint64_t>("StallUSec")},
                       {"keep_last_usec", entry.get<uint64_t>("KeepLastUSec")},
                       {"agent", entry.get<bool>("Agent")}});
    }
    return all;
}

void print_watches(const Json& watches) {
    for (const Json& entry : watches) {
        const std::string who =
            entry["guest"].is_null() ? "every guest" : "'" + printable(entry["guest"].get<std::string>()) + "'";
        if (!entry["watched"].get<bool>()) {
            fmt::print("Not watching {}.\n", who);
            continue;
        }
        fmt::print("Watching {} for stalls of {}, keeping {}{}.\n", who,
                   format_duration(microseconds{entry["stall_usec"].get<int64_t>()}),
                   format_duration(microseconds{entry["keep_last_usec"].get<int64_t>()}),
                   entry["agent"].get<bool>() ? ", with the agent" : "");
    }
}

Json verdict_json(const Properties& session) {
    const Properties verdict = {.values = session.get<nlohmann::json>("Verdict")};
    if (verdict.values.empty()) return {};
    const auto pid = verdict.get<uint32_t>("CulpritPID");
    const Json culprit{
        {"kind", verdict.get("CulpritKind")}, {"name", verdict.get("Culprit")}, {"pid", pid == 0 ? Json() : Json(pid)}};
    return {{"guest", verdict.get("Guest")},
            {"trigger", verdict.get("Trigger")},
            {"at_usec", verdict.get<uint64_t>("AtUSec")},
            {"stall_usec", verdict.get<uint64_t>("StallUSec")},
            {"verdict", verdict.get("Verdict")},
            {"cause", verdict.get("Cause").empty() ? Json() : Json(verdict.get("Cause"))},
            {"culprit", verdict.get("CulpritKind").empty() ? Json() : culprit}};
}

std::string verdict_text(const Properties& session) {
    const Properties verdict = {.values = session.get<nlohmann::json>("Verdict")};
    if (verdict.values.empty()) return {};
    if (verdict.get("Trigger") == "crashed") return "crashed";
    const std::string culprit = verdict.get("Culprit");
    return fmt::format("{}: {}{}", format_duration(microseconds{verdict.get<uint64_t>("StallUSec")}),
                       verdict.get(verdict.get("Cause").empty() ? "Verdict" : "Cause"),
                       culprit.empty() ? "" : " (" + culprit + ")");
}

}  // namespace vtrace::client
