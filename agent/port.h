// The guest's end of a channel: a character device, used without blocking.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/file.h"
#include "common/base/process.h"

namespace vtrace::agent {

// The host has closed its end of a port, or the port has been unplugged.
struct HostGone {};

class Port {
public:
    // Finds a port by its name, without udev. Nothing if it is not there yet.
    static std::optional<Port> open(std::string_view name);

    [[nodiscard]] int fd() const { return fd_.get(); }
    // A Xen console carries about a thousandth of what a virtio port does.
    [[nodiscard]] bool is_slow() const { return slow_; }
    [[nodiscard]] bool has_backlog() const { return sent_ < end_; }

    // Queues `bytes` and sends what the port takes.
    void send(std::string_view bytes);
    // Room in the queue itself, for building a frame in place; only without a backlog. send_draft() queues its start.
    std::span<char> draft(size_t most);
    void send_draft(size_t size);
    void flush();
    // Waits until the backlog has left, for as long as the host's lease would last.
    void flush_fully();
    void drop_backlog() { sent_ = end_ = 0; }

private:
    explicit Port(Fd fd, bool slow = false) : fd_{std::move(fd)}, slow_{slow} {}

    Fd fd_;
    bool slow_;
    std::string queue_;  // never shrinks, because growing it fills it with zeros, which costs as much as a copy
    size_t sent_ = 0;
    size_t end_ = 0;
};

// Becomes readable when a device appears or is named. Empty it with discard_input().
Fd watch_devices();
void discard_input(const Fd& fd);

}  // namespace vtrace::agent
