// vtrace-agent runs in the guest, waits for its control port and for the host, and records what the host asks for.
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "agent/conversation.h"
#include "common/base/error.h"

namespace vtrace::agent {
namespace {

constexpr const char* usage =
    "Usage: vtrace-agent [--help | --version]\n"
    "\n"
    "Records this guest's ftrace events for vtraced on the host. Run it as root and leave it running;\n"
    "it does nothing until the host asks. See vtrace-agent(8).\n";

std::optional<Port> await_control_port(const Fd& quit) {
    const Fd devices = watch_devices();
    while (true) {
        if (auto port = Port::open(wire::control_port)) return port;
        std::array fds{pollfd{quit.get(), POLLIN, 0}, pollfd{devices.get(), POLLIN, 0}};
        poll_until(fds);
        if (fds[0].revents != 0) return std::nullopt;
        discard_input(devices);
    }
}

void serve() {
    const Fd quit = catch_signals({SIGTERM, SIGINT});
    raise_file_limit();
    // Ahead of ordinary tasks, or the busiest moments would lose the most events; not real-time, which could starve
    // them.
    ::setpriority(PRIO_PROCESS, 0, -10);
    ftrace::Recorder::sweep(instance_name);
    while (auto control = await_control_port(quit)) {
        if (Conversation{std::move(*control)}.run(quit)) return;
    }
}

}  // namespace
}  // namespace vtrace::agent

int main(int argc, char** argv) {
    if (argc > 1) {
        const std::string_view option = argv[1];
        const bool known = option == "--version" || option == "--help" || option == "-h";
        std::fputs(option == "--version" ? "vtrace-agent " VTRACE_VERSION "\n" : vtrace::agent::usage,
                   known ? stdout : stderr);
        return known ? 0 : 2;
    }
    try {
        vtrace::agent::serve();
        return 0;
    } catch (const std::exception& error) {
        vtrace::print_error("vtrace-agent", error.what());
        return 1;
    }
}
