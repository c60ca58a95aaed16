// Reads from the host's pages when a guest's vCPUs ran.
#pragma once

#include "daemon/clock/vcpu_runs.h"
#include "daemon/store/part_log.h"

namespace vtrace::daemon {

// Knows of no vCPU if the part lacks sched_switch.
VcpuRuns read_vcpu_runs(const fs::path& host_part, const PartInfo& guest);

// For each of these host times, the latest before it at which one of its vCPUs may have been in its guest. That is
// the time itself where the pages do not tell.
std::vector<uint64_t> read_last_exits(const fs::path& host_part, const PartInfo& guest,
                                      const std::vector<uint64_t>& times);

}  // namespace vtrace::daemon
