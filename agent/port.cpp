#include "agent/port.h"

#include <linux/netlink.h>
#include <sys/file.h>
#include <sys/socket.h>

#include <array>

#include "agent/xen_console.h"
#include "common/base/error.h"
#include "common/base/text.h"

namespace vtrace::agent {

namespace {

// Empty if the device is not ready yet.
Fd open_device(const fs::path& device, std::string_view name) {
    Fd fd{::open(device.c_str(), O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
    // A virtio port admits one program by itself, and a console any number.
    if (fd ? ::flock(fd.get(), LOCK_EX | LOCK_NB) < 0 : errno == EBUSY) {
        throw Error{Errc::failed, "Another program has the port " + std::string{name} + " open.",
                    "Run one vtrace-agent only."};
    }
    if (!fd && errno == EACCES)
        throw Error{Errc::access_denied, "Cannot open " + device.string() + ".", "Run as root."};
    return fd;
}

}  // namespace

std::optional<Port> Port::open(std::string_view name) {
    std::error_code no_driver_yet;
    for (const auto& entry : fs::directory_iterator{"/sys/class/virtio-ports", no_driver_yet}) {
        if (trim(try_read_file(entry.path() / "name").value_or("")) != name) continue;
        if (Fd fd = open_device("/dev" / entry.path().filename(), name)) return Port{std::move(fd)};
    }
    const auto console = find_xen_console(name);
    Fd fd = console ? open_device(*console, name) : Fd{};
    if (!fd) return std::nullopt;
    make_raw(fd);
    return Port{std::move(fd), true};
}

void Port::send(std::string_view bytes) {
    if (!has_backlog()) drop_backlog();
    queue_.replace(end_, bytes.size(), bytes);
    end_ += bytes.size();
    flush();
}

std::span<char> Port::draft(size_t most) {
    if (queue_.size() < most) queue_.resize(most);
    return {queue_.data(), most};
}

void Port::send_draft(size_t size) {
    sent_ = 0;
    end_ = size;
    flush();
}

// Plain writes: splicing into a port copies every page anyway, and makes QEMU write each one separately.
void Port::flush() {
    size_t most = slow_ ? wire::console_window - unreceipted_ : end_;
    while (can_send()) {
        const ssize_t count = ::write(fd(), queue_.data() + sent_, std::min(most, end_ - sent_));
        if (count > 0) {
            sent_ += count;
            if (!slow_) continue;
            unreceipted_ += count;
            return;
        } else if (count < 0 && errno == ENOMEM && most > 4096) {
            most = 4096;  // the driver wants contiguous memory
        } else if (count == 0 || errno == EAGAIN || errno == EINTR) {
            return;
        } else {
            throw HostGone{};
        }
    }
}

Fd watch_devices() {
    Fd socket{check(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT),
                    "watch for devices")};
    const sockaddr_nl kernel_events{.nl_family = AF_NETLINK, .nl_groups = 1};
    check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&kernel_events), sizeof kernel_events),
          "watch for devices");
    return socket;
}

void discard_input(const Fd& fd) {
    std::array<char, 256> ignored{};
    while (::read(fd.get(), ignored.data(), ignored.size()) > 0 || errno == ENOBUFS) errno = 0;
}

}  // namespace vtrace::agent
