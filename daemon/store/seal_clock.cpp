#include "daemon/store/seal_clock.h"

#include "common/base/json_fields.h"
#include "daemon/store/event_times.h"
#include "daemon/store/host_switches.h"

namespace vtrace::daemon {
namespace {

// A clock that has one map for all CPUs.
struct SavedClock {
    struct Point : Knot {
        void fields(auto&& visit) {
            visit("guest", guest);
            visit("host", host);
        }
    };

    struct Unbounded {
        int64_t from = 0;
        int64_t until = 0;

        void fields(auto&& visit) {
            visit("from", from);
            visit("until", until);
        }
    };

    std::string method;
    int64_t error_ns = -1;
    std::vector<Point> knots;
    std::vector<std::string> remarks;
    std::vector<Unbounded> unbounded;

    void fields(auto&& visit) {
        visit("method", method);
        visit("error_ns", error_ns);
        visit("knots", knots);
        visit("remarks", remarks);
        visit("unbounded", unbounded);
    }
};

void save(const fs::path& file, const GuestClock& clock) {
    SavedClock saved{clock.method, clock.error_ns, {}, clock.remarks};
    if (!clock.cpus.empty()) {
        for (const Knot& knot : clock.cpus[0]) saved.knots.push_back({knot});
    }
    for (const auto& [from, until] : clock.unbounded) saved.unbounded.push_back({from, until});
    replace_file(file, fields_to_text(std::move(saved)));
}

std::optional<GuestClock> read_saved(const fs::path& file, const PartInfo& info) {
    const std::string text = try_read_file(file).value_or("");
    if (!nlohmann::json::accept(text)) return std::nullopt;
    const auto saved = fields_from_text<SavedClock>(text);
    GuestClock clock{saved.method, saved.error_ns, {}, saved.remarks, HostClock{info.host_tsc_khz}, true};
    if (!saved.knots.empty()) clock.cpus.assign(info.layout.cpus, {saved.knots.begin(), saved.knots.end()});
    for (const auto& [from, until] : saved.unbounded) clock.unbounded.emplace_back(from, until);
    return clock;
}

Causality read_causality(const fs::path& part, const PartInfo& info, uint64_t first_probe, bool trimmed,
                         const fs::path& host_part) {
    auto [events, all] = read_event_times(part, info.layout.geometry());
    if (trimmed) std::erase_if(events, [&](const EventTime& event) { return event.guest < first_probe; });
    bool knows_threads = !host_part.empty();
    for (EventTime& event : events) {
        knows_threads = knows_threads && event.cpu < info.vcpu_threads.size();
        // These were converted from the clock of the boot.
        if (info.extra_error_ns > 0 && event.guest < first_probe) event.cpu = EventTime::no_cpu;
    }
    return {std::move(events), all, knows_threads ? read_vcpu_runs(host_part, info) : VcpuRuns{}};
}

// libvirt tells of a pause late, and the guest's first events after it would then show inside it. The guest's last exit
// parts them better: it has no event from there until its clock runs again.
void move_pauses_to_last_exits(ClockLog& log, const PartInfo& info, const fs::path& host_part) {
    if (log.pauses.empty() || host_part.empty()) return;
    std::vector<uint64_t> exits = read_last_exits(host_part, info, log.pauses);
    for (size_t index = 0; index < exits.size(); ++index) {
        // An answer that was on its way then is from before the pause.
        const auto after = std::ranges::lower_bound(log.probes, log.pauses[index], {}, &Probe::received);
        if (after != log.probes.begin()) exits[index] = std::max(exits[index], std::prev(after)->received);
    }
    log.pauses = std::move(exits);
}

}  // namespace

GuestClock seal_clock(const fs::path& part, const PartInfo& info, ClockLog log, uint64_t start,
                      const fs::path& host_part) {
    // In a window the first probe is older than any event that is kept.
    const bool trimmed = !log.probes.empty() && log.probes[0].received < start;
    const uint64_t oldest = trimmed || info.first_time == 0 ? UINT64_MAX : info.first_time;
    const auto fit = [&](const Causality* causality) {
        return fit_guest_clock(std::move(log), HostClock{info.host_tsc_khz}, ftrace::clock_named(info.layout.clock),
                               info.layout.cpus, oldest, info.complete, causality);
    };
    if (!info.emulated_tsc) move_pauses_to_last_exits(log, info, host_part);
    if (!info.emulated_tsc || log.probes.empty()) return fit(nullptr);

    if (auto saved = read_saved(part / "clock", info)) return *saved;
    const Causality causality = read_causality(part, info, log.probes[0].guest, trimmed, host_part);
    GuestClock clock = fit(&causality);
    save(part / "clock", clock);
    return clock;
}

}  // namespace vtrace::daemon
