// The guest's end of a channel: a character device, used without blocking.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/file.h"
#include "common/base/process.h"
#include "common/wire/messages.h"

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
    // Whether to poll for POLLOUT. A console's backlog may be waiting for a receipt instead.
    [[nodiscard]] bool can_send() const { return has_backlog() && unreceipted_ < wire::console_window; }
    void take_receipt(size_t bytes) { unreceipted_ -= std::min(unreceipted_, bytes); }

    // Queues `bytes` and sends what the port takes.
    void send(std::string_view bytes);
    // Room in the queue itself, for building a frame in place; only without a backlog. send_draft() queues its start.
    std::span<char> draft(size_t most);
    void send_draft(size_t size);
    void flush();
    void drop_backlog() { sent_ = end_ = 0; }

private:
    explicit Port(Fd fd, bool slow = false) : fd_{std::move(fd)}, slow_{slow} {}

    Fd fd_;
    bool slow_;
    std::string queue_;  // never shrinks, because growing it fills it with zeros, which costs as much as a copy
    size_t sent_ = 0;
    size_t end_ = 0;
    size_t unreceipted_ = 0;
};

// Becomes readable when a device appears or is named. Empty it with discard_input().
Fd watch_devices();
void discard_input(const Fd& fd);

}  // namespace vtrace::agent
