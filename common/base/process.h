// Process-wide set-up for the programs that wait on many descriptors.
#pragma once

#include <poll.h>

#include <chrono>
#include <initializer_list>
#include <span>

#include "common/base/fd.h"

namespace vtrace {

using SteadyClock = std::chrono::steady_clock;

// Blocks these signals in this thread and those it starts, and returns a descriptor that receives them.
Fd catch_signals(std::initializer_list<int> signals);

// The next signal received on that descriptor, or 0.
int next_signal(const Fd& signals);

// Every CPU of every machine takes descriptors, so the usual soft limit of 1024 is too low.
void raise_file_limit();

// poll(2) until `deadline`; false if nothing happened.
bool poll_until(std::span<pollfd> fds, SteadyClock::time_point deadline = SteadyClock::time_point::max());

}  // namespace vtrace
