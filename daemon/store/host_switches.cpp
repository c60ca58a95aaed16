#include "daemon/store/host_switches.h"

#include <map>

#include "common/format/event_layout.h"
#include "common/format/page_records.h"
#include "daemon/store/spool_layout.h"

namespace vtrace::daemon {
namespace {

std::optional<EventLayout> find_event(const std::vector<std::string>& formats, const std::string& name,
                                      std::initializer_list<std::string_view> fields) {
    for (const std::string& format : formats) {
        if (format.starts_with("name: " + name + "\n")) return find_layout(format, fields);
    }
    return std::nullopt;
}

std::map<int32_t, size_t> vcpus_by_thread(const PartInfo& guest) {
    std::map<int32_t, size_t> vcpus;
    for (const auto& [cpu, thread] : guest.former_threads) {
        if (cpu < guest.vcpu_threads.size()) vcpus[thread] = cpu;
    }
    for (size_t cpu = 0; cpu < guest.vcpu_threads.size(); ++cpu) vcpus[guest.vcpu_threads[cpu]] = cpu;
    return vcpus;
}

class SwitchReader {
public:
    // `format` has the offsets of prev_pid and next_pid.
    SwitchReader(EventLayout format, PageGeometry geometry, const PartInfo& guest)
        : format_{std::move(format)},
          geometry_{geometry},
          threads_{guest.vcpu_threads},
          vcpus_{vcpus_by_thread(guest)},
          runs_{threads_.size()} {}

    void read_page(uint32_t host_cpu, const char* page) {
        HostCpu& cpu = cpus_[host_cpu];
        PageRecords records = PageRecords::of(page, geometry_);
        if (PageHeader::read(page, geometry_).events_lost) add_unknown({cpu.since, time_of(records)});
        while (records.next() == PageRecords::Found::event) {
            cpu.last = time_of(records);
            first_ = std::min(first_, cpu.last);
            if (load<uint16_t>(records.event.data(), geometry_.order) != format_.id) continue;
            if (records.event.size() < std::max(format_.offsets[0], format_.offsets[1]) + sizeof(int32_t)) continue;
            const auto previous = load<int32_t>(&records.event[format_.offsets[0]], geometry_.order);
            // Some kernels record no switch away from certain tasks.
            if (previous != cpu.holder) add(previous, {cpu.since, cpu.last, true});
            add(cpu.holder, {cpu.since, cpu.last});
            cpu.holder = load<int32_t>(&records.event[format_.offsets[1]], geometry_.order);
            cpu.since = cpu.last;
        }
    }

    // Pages are missing before `whole_since`, and unless the part is complete, behind each CPU's last.
    VcpuRuns finish(int64_t whole_since, bool complete) && {
        int64_t whole_until = complete || cpus_.empty() ? 0 : Run::for_ever;
        for (const auto& [number, cpu] : cpus_) {
            add(cpu.holder, {cpu.since, Run::for_ever});
            whole_until = complete ? std::max(whole_until, cpu.last) : std::min(whole_until, cpu.last);
        }
        add_unknown({0, std::max(first_, whole_since)});
        add_unknown({whole_until, Run::for_ever});
        for (size_t vcpu = 0; vcpu < threads_.size(); ++vcpu) {
            if (threads_[vcpu] <= 0) runs_.add(vcpu, {0, Run::for_ever});
        }
        return VcpuRuns{std::move(runs_)};
    }

private:
    struct HostCpu {
        int32_t holder = 0;
        int64_t since = 0;
        int64_t last = 0;
    };

    static int64_t time_of(const PageRecords& records) {
        return static_cast<int64_t>(std::min<uint64_t>(records.time, Run::for_ever));
    }

    void add(int32_t thread, Run run) {
        if (const auto vcpu = vcpus_.find(thread); vcpu != vcpus_.end()) runs_.add(vcpu->second, run);
    }

    void add_unknown(Run run) {
        for (size_t vcpu = 0; vcpu < threads_.size(); ++vcpu) runs_.add(vcpu, run);
    }

    EventLayout format_;
    PageGeometry geometry_;
    const std::vector<int32_t>& threads_;
    std::map<int32_t, size_t> vcpus_;
    RunCollector runs_;
    std::map<uint32_t, HostCpu> cpus_;
    int64_t first_ = Run::for_ever;
};

void for_each_page(const fs::path& part, PageGeometry geometry, auto take) {
    std::vector<char> buffer(256 * KiB);
    for (const Segment& segment : list_segments(part)) {
        read_segment(segment, buffer, [&](std::span<char> pages) {
            for (size_t at = 0; at + geometry.page_size <= pages.size(); at += geometry.page_size)
                take(segment.cpu, &pages[at]);
        });
    }
}

}  // namespace

VcpuRuns read_vcpu_runs(const fs::path& host_part, const PartInfo& guest) {
    PartLog log = read_part_log(host_part / "notes");
    const auto format = find_event(log.formats["sched"], "sched_switch", {"prev_pid", "next_pid"});
    if (!format || log.info.layout.cpus == 0) return {};

    const PageGeometry geometry = log.info.layout.geometry();
    SwitchReader reader{*format, geometry, guest};
    for_each_page(host_part, geometry, [&](uint32_t cpu, const char* page) { reader.read_page(cpu, page); });
    return std::move(reader).finish(static_cast<int64_t>(read_first_time(host_part)), log.info.complete);
}

std::vector<uint64_t> read_last_exits(const fs::path& host_part, const PartInfo& guest,
                                      const std::vector<uint64_t>& times) {
    PartLog log = read_part_log(host_part / "notes");
    const auto exit = find_event(log.formats["kvm"], "kvm_exit", {"common_pid"});
    if (!exit || log.info.layout.cpus == 0 || !log.info.complete) return times;

    const std::map<int32_t, size_t> vcpus = vcpus_by_thread(guest);
    std::map<uint64_t, uint64_t> last_before;
    for (const uint64_t time : times) last_before[time] = 0;
    const PageGeometry geometry = log.info.layout.geometry();
    std::map<uint32_t, uint64_t> seen_until;  // by CPU
    for_each_page(host_part, geometry, [&](uint32_t cpu, const char* page) {
        PageRecords records = PageRecords::of(page, geometry);
        if (PageHeader::read(page, geometry).events_lost) {
            for (auto& [time, last] : last_before) {
                if (time > seen_until[cpu]) last = std::max(last, std::min(time, records.time));
            }
        }
        while (records.next() == PageRecords::Found::event) {
            if (load<uint16_t>(records.event.data(), geometry.order) != exit->id ||
                !vcpus.contains(load<int32_t>(&records.event[exit->offsets[0]], geometry.order)))
                continue;
            if (const auto next = last_before.lower_bound(records.time); next != last_before.end())
                next->second = std::max(next->second, records.time);
        }
        seen_until[cpu] = records.time;
    });
    std::vector<uint64_t> exits = times;
    for (uint64_t& time : exits) time = last_before[time] != 0 ? last_before[time] : time;
    return exits;
}

}  // namespace vtrace::daemon
