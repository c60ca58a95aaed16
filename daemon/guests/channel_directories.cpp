#include "daemon/guests/channel_directories.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/error.h"
#include "daemon/store/part.h"

namespace vtrace::daemon {
namespace {

// QEMU's user has to reach the files, which libvirt hands to it at each start.
void make_searchable(const fs::path& directory) {
    if (fs::create_directory(directory)) fs::permissions(directory, static_cast<fs::perms>(0755));
}

}  // namespace

ChannelDirectories::ChannelDirectories(const fs::path& state_directory) : root_{state_directory / "channels"} {
    make_searchable(state_directory);
    make_searchable(root_);
}

void ChannelDirectories::ensure(const Domain& domain) const {
    const fs::path own = directory(domain.uuid);
    make_searchable(own);
    for (uint32_t cpu = 0; cpu < std::min(domain.max_vcpus, max_cpus); ++cpu) {
        for (const char* end : {"in", "out"}) {
            const fs::path fifo = own / fmt::format("trace-path-cpu{}.{}", cpu, end);
            if (const int error = ::mkfifo(fifo.c_str(), 0600) < 0 ? errno : 0; error != 0 && error != EEXIST) {
                throw_errno("create " + fifo.string(), error);
            }
        }
    }
    // A domain's XML can also name the directory of another, as a clone's does.
    for (const auto* endpoints : {&domain.wiring.lanes, &domain.other_channels}) {
        for (const Endpoint& endpoint : *endpoints) {
            const fs::path named = fs::path{endpoint.path}.parent_path();
            if (named.parent_path() == root_ && fs::exists(named)) mark_named(named.filename());
        }
    }
}

void ChannelDirectories::mark_named(const std::string& uuid) const {
    open_file(directory(uuid) / ".named", O_WRONLY | O_CREAT);
}

void ChannelDirectories::release(const std::string& uuid) const {
    if (!fs::exists(directory(uuid) / ".named")) fs::remove_all(directory(uuid));
}

std::vector<std::string> ChannelDirectories::uuids() const {
    std::vector<std::string> all;
    for (const auto& entry : fs::directory_iterator{root_}) all.push_back(entry.path().filename());
    return all;
}

Fd ChannelDirectories::listen(const std::string& uuid) const {
    // Through a descriptor, because a socket's path has only 107 bytes.
    const Fd parent = open_file(directory(uuid), O_PATH);
    const std::string path = fmt::format("/proc/self/fd/{}/agent-ctl-path", parent.get());
    struct stat old{};
    const bool existed = ::stat(path.c_str(), &old) == 0;
    ::unlink(path.c_str());

    Fd socket{check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket")};
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    const std::string action = "listen on " + (directory(uuid) / "agent-ctl-path").string();
    check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), action);
    // A QEMU that is already running may reconnect.
    if (existed) check(::chown(path.c_str(), old.st_uid, old.st_gid), action);
    check(::listen(socket.get(), 1), action);
    return socket;
}

}  // namespace vtrace::daemon
