// session.json: what a session holds. docs/sessions.md describes each key.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace vtrace {

constexpr std::string_view manifest_name = "session.json";
constexpr std::string_view default_state_directory = "/var/lib/vtrace";  // sessions are in sessions/ID

struct Manifest {
    static constexpr int current_format = 1;

    // Nanoseconds on the session's timeline.
    using Span = std::pair<int64_t, int64_t>;
    // A guest's CPU, and a thread of the host.
    using VcpuThread = std::pair<uint32_t, int32_t>;

    struct Clock {
        // "reference" for the host; "tsc-offset", "ptp-kvm", "round-trip", "inferred", "wall-clock" or "none"
        std::string method;
        int64_t error_ns = -1;        // negative, and null in the file, when unknown
        std::vector<Span> unbounded;  // where the error does not hold
    };

    // One trace file. A guest has one entry for each boot, QEMU process or agent.
    struct Machine {
        std::string name;
        std::string uuid;
        std::string role;  // "host", "guest" or "hypervisor"
        std::string file;  // empty, and null in the file, when only the host's side of this guest was recorded
        uint64_t bytes = 0;
        uint64_t lost_events = 0;
        std::string ended_by;
        Clock clock;
        uint64_t trace_id = 0;  // as in the TRACEID and GUEST options
        std::string agent;
        uint64_t damaged_pages = 0;
        uint64_t buffer_bytes = 0;                    // of each CPU's ring
        int32_t pid = 0;                              // of QEMU
        std::vector<int32_t> vcpu_threads;            // by vCPU index; -1 where unknown
        std::vector<VcpuThread> former_vcpu_threads;  // of vCPUs that were unplugged and plugged in again
        std::vector<std::string> taps;                // the guest's network devices on the host
        std::map<std::string, int64_t> facts;  // particular to a kind of source, such as "tsc_khz" or "xen_domain"
        std::vector<std::string> notes;        // sentences for the user: what is missing from this file, and why

        // The former ones first.
        [[nodiscard]] std::vector<VcpuThread> all_vcpu_threads() const;
    };

    int format = current_format;
    std::string id;
    std::string state = "complete";
    std::string origin;  // "manual", "boot", "snapshot", "crash", "guest" or "merge"
    std::string ended_by;
    int64_t started_usec = 0;  // since the epoch
    int64_t ended_usec = 0;
    int64_t held_usec = 0;  // of a flight recorder's window: for how long before the end every machine is whole
    std::string saved_for;  // of a crash: the guest
    std::vector<std::string> notes;
    std::vector<std::string> events;
    std::string filter;
    std::vector<Machine> machines;
};

// Throws Errc::bad_file for anything but a manifest of a known format whose files lie in its own directory.
Manifest parse_manifest(std::string_view json);
std::string manifest_json(const Manifest& manifest);

// "trace-NAME.dat" for a guest's first file, then "trace-NAME@2.dat" and so on.
std::string guest_file_name(std::string_view guest, size_t earlier_files = 0);

}  // namespace vtrace
