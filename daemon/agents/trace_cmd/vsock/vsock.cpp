#include "daemon/agents/trace_cmd/vsock/vsock.h"

#include <fmt/core.h>
#include <sys/socket.h>
// It needs the types of sys/socket.h.
#include <linux/vm_sockets.h>

#include <array>

#include "common/base/error.h"
#include "common/base/process.h"

namespace vtrace::daemon::trace_cmd {
namespace {

using namespace std::chrono_literals;

class Call {
public:
    Call(const Domain& domain, uint32_t port) {
        if (!has_vsock(domain)) return;
        socket = Fd{::socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
        const sockaddr_vm address{.svm_family = AF_VSOCK, .svm_port = port, .svm_cid = domain.vsock_cid};
        const bool connected =
            socket && ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
        error_ = connected ? 0 : errno;
    }

    // 0, or an errno.
    int finish(SteadyClock::time_point deadline) {
        if (error_ != EINPROGRESS) return error_;
        std::array fds{pollfd{socket.get(), POLLOUT, 0}};
        if (!poll_until(fds, deadline)) return ETIMEDOUT;
        socklen_t size = sizeof error_;
        check(::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error_, &size), "connect over vsock");
        return error_;
    }

    Fd socket;

private:
    int error_ = ENODEV;
};

}  // namespace

Fd connect_vsock(const Domain& domain, uint32_t port) {
    Call call{domain, port};
    if (const int error = call.finish(SteadyClock::now() + 2s)) {
        throw Error{
            Errc::no_channel,
            fmt::format("Cannot connect to its vsock port {}: {}.", port, std::generic_category().message(error)),
            "Check that 'trace-cmd agent' is running in the guest."};
    }
    return std::move(call.socket);
}

std::vector<std::optional<bool>> find_agents(std::span<const Domain> domains) {
    std::vector<Call> calls;
    for (const Domain& domain : domains) calls.emplace_back(domain, agent_port);
    const auto deadline = SteadyClock::now() + 1s;
    std::vector<std::optional<bool>> found;
    // The agent forks for a connection, and is busy for good if that child exits before it has noted its pid. It has,
    // once it turns a second connection away. So the first stays open until then.
    std::vector<Call> seconds;
    for (size_t index = 0; index < calls.size(); ++index) {
        const int error = calls[index].finish(deadline);
        found.push_back(error == ETIMEDOUT ? std::nullopt : std::optional{error == 0});
        if (error == 0) seconds.emplace_back(domains[index], agent_port);
    }
    for (const Call& second : seconds) {
        std::array fds{pollfd{second.socket.get(), POLLIN, 0}};
        poll_until(fds, deadline);
    }
    return found;
}

void note_agent(Vm& vm, std::optional<bool> found) {
    if (found == true) vm.set_agent({"trace-cmd"});
    if (found == false && vm.agent().kind == "trace-cmd") vm.set_agent({});
}

}  // namespace vtrace::daemon::trace_cmd
