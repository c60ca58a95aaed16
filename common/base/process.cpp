#include "common/base/process.h"

#include <sys/resource.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <climits>
#include <csignal>

#include "common/base/error.h"

namespace vtrace {

Fd catch_signals(std::initializer_list<int> signals) {
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : signals) sigaddset(&set, signal);
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    return Fd{check(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "receive signals")};
}

int next_signal(const Fd& signals) {
    signalfd_siginfo info{};
    return ::read(signals.get(), &info, sizeof info) > 0 ? static_cast<int>(info.ssi_signo) : 0;
}

void raise_file_limit() {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool poll_until(std::span<pollfd> fds, SteadyClock::time_point deadline) {
    const auto now = SteadyClock::now();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline, now) - now).count();
    const int ready = ::poll(fds.data(), fds.size(), left > INT_MAX ? -1 : static_cast<int>(left));
    if (ready < 0 && errno != EINTR) throw_errno("wait for input");
    return ready > 0;
}

}  // namespace vtrace
