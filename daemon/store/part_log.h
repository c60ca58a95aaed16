// Everything about one trace file but its pages and symbols, kept while recording in an append-only log.
// Records carry a checksum, so a torn log loses only its tail.
#pragma once

#include <algorithm>
#include <map>

#include "common/base/file.h"
#include "common/ftrace/metadata.h"
#include "common/ftrace/request.h"
#include "daemon/clock/samples.h"
#include "daemon/store/task_table.h"

namespace vtrace::daemon {

struct Fact {
    std::string name;
    int64_t value = 0;

    void fields(auto&& visit) {
        visit("name", name);
        visit("value", value);
    }
};

// The thread that a vCPU had before it was unplugged and plugged in again.
struct FormerThread {
    uint32_t cpu = 0;
    int32_t thread = 0;

    void fields(auto&& visit) {
        visit("cpu", cpu);
        visit("thread", thread);
    }
};

// A machine's role, or else the inventory, which is no machine. `none` is for a log that ends before it says.
enum class PartKind { none, host, guest, hypervisor, inventory };

// As in the log and the manifest.
std::string name_of(PartKind kind);
PartKind part_kind_named(std::string_view name);

// Describes one future trace file: one machine, for one run of its kernel and its recorder.
struct PartInfo {
    std::string name;
    std::string uuid;
    PartKind kind = PartKind::none;
    std::string agent;
    uint64_t trace_id = 0;
    uint64_t host_tsc_khz = 0;
    int32_t pid = 0;
    std::vector<int32_t> vcpu_threads;
    std::vector<FormerThread> former_threads;
    std::vector<std::string> taps;
    std::vector<Fact> facts;  // for the manifest
    std::string bytes_file;   // the file's name, if it holds bytes in the source's own format instead of ftrace's pages
    ftrace::Layout layout;    // no CPUs until the machine has described itself
    uint64_t first_time = 0;
    uint64_t extra_error_ns = 0;
    bool emulated_tsc = false;  // its events are stamped by an emulator's TSC; see leaping.h
    std::string ended_by;
    bool complete = false;  // every event up to the end has arrived
    std::vector<std::string> remarks;

    void fields(auto&& visit) {
        visit("name", name);
        visit("uuid", uuid);
        std::string role = name_of(kind);
        visit("role", role);
        kind = part_kind_named(role);
        visit("agent", agent);
        visit("trace_id", trace_id);
        visit("host_tsc_khz", host_tsc_khz);
        visit("pid", pid);
        visit("vcpu_threads", vcpu_threads);
        visit("former_threads", former_threads);
        visit("taps", taps);
        visit("facts", facts);
        visit("bytes_file", bytes_file);
        visit("layout", layout);
        visit("first_time", first_time);
        visit("extra_error_ns", extra_error_ns);
        visit("emulated_tsc", emulated_tsc);
        visit("ended_by", ended_by);
        visit("complete", complete);
        visit("remarks", remarks);
    }

    [[nodiscard]] bool is_guest() const { return kind == PartKind::guest; }
    [[nodiscard]] std::optional<int64_t> fact(std::string_view wanted) const {
        const auto found = std::ranges::find(facts, wanted, &Fact::name);
        return found == facts.end() ? std::nullopt : std::optional{found->value};
    }
};

// A CPU's loss since the start, as known at host time `seen`.
struct LossTotal {
    uint64_t seen = 0;
    uint64_t cpu = 0;
    uint64_t total = 0;
};

class PartLogWriter {
public:
    explicit PartLogWriter(const fs::path& path);

    void add(const PartInfo& info);
    void add(ftrace::Metadata kind, std::string_view text);
    void add(const Probe& probe);
    void add(const TscOffset& offset);
    void add(const LossTotal& loss);
    void add_pause(uint64_t host_time);

    [[nodiscard]] uint64_t size() const { return size_; }

private:
    void append(uint16_t kind, std::string_view payload);

    Fd file_;
    uint64_t size_ = 0;
};

struct PartLog {
    PartInfo info;
    std::string header_page;
    std::string header_event;
    std::string printk;
    std::map<std::string, std::vector<std::string>> formats;
    TaskTable tasks;
    ClockLog clock;
    std::map<uint32_t, uint64_t> lost;  // by CPU
};

// Losses and clock samples well before the host time `since` are left out. Memory is bounded whatever the log's length.
PartLog read_part_log(const fs::path& path, uint64_t since = 0);

// Rewrites the log without what only events before `since` would need, and returns its new writer.
PartLogWriter compact_part_log(const fs::path& path, uint64_t since);

}  // namespace vtrace::daemon
