#include "agent/stream.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/base/error.h"
#include "common/base/units.h"

namespace vtrace::agent {
namespace {

using wire::Type;

// With its header, so that a frame is a whole number of the port's 32 KiB writes, each of which is an exit.
constexpr size_t frame_size = 256 * KiB;
// How long the next beat is waited for, before the timer takes over again.
constexpr auto beat_patience = wire::heartbeat * 7 / 5;
// A CPU with no more than this to send is quiet, and its events are worth looking through.
constexpr size_t quiet_pages = 4;

// Events carry the ids of the first namespace, whose inode has a fixed number.
bool knows_own_pid() {
    constexpr ino_t first_pid_namespace = 0xeffffffc;
    struct stat own{};
    return ::stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == first_pid_namespace;
}

// Whether an event prints kernel addresses as names. Markers and the scheduler's events are clear enough without.
bool names_functions(std::string_view format) {
    if (format.starts_with("ftrace\n") || format.starts_with("sched\n")) return false;
    return std::ranges::any_of(std::array{"%ps", "%pS", "%pf", "%pF"},
                               [format](const char* style) { return format.find(style) != std::string_view::npos; });
}

}  // namespace

Stream::Stream(const wire::Configure& configure, uint64_t nonce, Port& control, std::vector<Port>& lanes,
               const std::function<void()>& drain_control)
    : nonce_{nonce},
      control_{control},
      lanes_{lanes},
      clock_{ftrace::clock_named(configure.request.clock)},
      recorder_{instance_name, configure.request},
      boot_{configure.boot ? BootBuffer::find(clock_, recorder_.layout().geometry()) : nullptr},
      cpus_(recorder_.rings().size()),
      lane_bytes_(lanes.size()) {
    // The symbols are megabytes, which would hold up the start for a minute on a slow port.
    bool worth_symbols = !control_.is_slow() || configure.request.tracers.any();
    std::vector<std::string> formats;
    const auto sink = [&](ftrace::Metadata kind, std::string_view text) {
        if (kind == ftrace::Metadata::format) formats.emplace_back(text);
        worth_symbols = worth_symbols || (kind == ftrace::Metadata::format && names_functions(text));
        send(Type::metadata, static_cast<uint64_t>(kind), text);
        drain_control();
    };
    recorder_.describe(sink, boot_ ? boot_->events() : std::vector<std::string>{});
    if (configure.symbols && worth_symbols) ftrace::send_symbols(sink);
    // A tracer's calls and returns, and the stacks behind events, make sense only if none is missing.
    if (!configure.request.tracers.any() && knows_own_pid())
        own_turns_.emplace(formats, recorder_.layout().geometry(), ::getpid());
    if (boot_) boot_->calibrate();
    send(Type::configured, 0, wire::serialize(recorder_.layout()));
}

void Stream::send(Type type, uint64_t argument, std::string_view payload) {
    control_.send(wire::encode(type, nonce_, argument, payload));
}

size_t Stream::lane_of(size_t index) { return recorder_.rings()[index].cpu() % lanes_.size(); }

void Stream::start() {
    if (std::exchange(started_, true)) return;
    wire::Started started{ftrace::now(clock_)};
    recorder_.start();
    next_flush_ = SteadyClock::now() + ftrace::flush_interval;
    if (boot_) {
        boot_->close(started.first_time);
        started = {std::min(started.first_time, boot_->first_time()), boot_->error_ns()};
        want_everything();
    }
    send(Type::started, 0, wire::serialize(started));
}

void Stream::want_everything() {
    for (Cpu& cpu : cpus_) cpu.wanted = everything;
}

void Stream::beat() { beaten_ = true; }

void Stream::flush(uint64_t mark) {
    mark_ = mark;
    want_everything();
}

void Stream::stop(uint64_t mark) {
    recorder_.stop();
    stopped_ = true;
    flush(mark);
}

bool Stream::finished() const { return stopped_ && !mark_ && std::ranges::none_of(lanes_, &Port::has_backlog); }

SteadyClock::time_point Stream::watch(std::vector<pollfd>& fds) {
    auto deadline = started_ ? next_flush_ : SteadyClock::time_point::max();
    for (const Port& lane : lanes_) fds.push_back({lane.can_send() ? lane.fd() : -1, POLLOUT, 0});
    for (size_t index = 0; index < cpus_.size(); ++index) {
        const ftrace::Ring& ring = recorder_.rings()[index];
        const bool waiting = cpus_[index].wanted > 0;
        fds.push_back(waiting ? pollfd{-1, 0, 0} : ring.watch());
        if (waiting && !lanes_[lane_of(index)].has_backlog()) deadline = {};
        if (ring.resting()) deadline = std::min(deadline, SteadyClock::now() + ftrace::Ring::rest);
    }
    return deadline;
}

void Stream::advance(std::span<const pollfd> polled) {
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
        if ((polled[lane].revents & POLLHUP) != 0) throw HostGone{};
        if (polled[lane].revents != 0) lanes_[lane].flush();
    }
    // A woken ring gives what it is known to hold. Reading on would take the page from under the writer.
    const size_t page_size = recorder_.layout().page_size;
    const size_t known = std::max<size_t>(recorder_.layout().buffer_bytes * ftrace::wake_percent / 100, page_size);
    for (size_t index = 0; index < cpus_.size(); ++index) {
        if (!recorder_.rings()[index].is_filling(polled[lanes_.size() + index].revents)) continue;
        cpus_[index].wanted = std::max(cpus_[index].wanted, known / page_size * page_size);
    }
    const bool due = started_ && (beaten_ || SteadyClock::now() >= next_flush_);
    if (due) {
        next_flush_ = SteadyClock::now() + (std::exchange(beaten_, false) ? beat_patience : ftrace::flush_interval);
        want_everything();
    }

    // One frame for each CPU, starting where the last round stopped, so that none starves on a shared lane and
    // commands are answered in between.
    const size_t first = turn_;
    for (size_t step = 0; step < cpus_.size(); ++step) {
        const size_t index = (first + step) % cpus_.size();
        if (cpus_[index].wanted == 0 || lanes_[lane_of(index)].has_backlog()) continue;
        if (send_pages(index)) turn_ = index + 1;
    }

    const bool drained = std::ranges::none_of(cpus_, [](const Cpu& cpu) { return cpu.wanted == everything; });
    if (mark_ && drained) {
        send_marks();
    } else if (due && has_news_ && !control_.has_backlog()) {
        report_names_and_losses();
    }
}

bool Stream::send_pages(size_t index) {
    const uint32_t cpu = recorder_.rings()[index].cpu();
    Port& lane = lanes_[lane_of(index)];
    const std::string early = boot_ ? boot_->next_pages(cpu, frame_size) : "";
    const size_t page_size = recorder_.layout().page_size;
    const std::span<char> frame = lane.draft(std::max(frame_size + page_size, wire::header_size + early.size()));
    const std::span<char> room = frame.subspan(wire::header_size);
    const size_t size = early.empty() ? take_pages(index, room) : early.copy(room.data(), room.size());
    if (size == 0) return false;
    wire::write_header(frame.data(), {Type::pages, nonce_, cpu, static_cast<uint32_t>(size)});
    lane_bytes_[lane_of(index)] += size;
    lane.send_draft(wire::header_size + size);
    has_news_ = true;
    return true;
}

size_t Stream::take_pages(size_t index, std::span<char> room) {
    ftrace::Ring& ring = recorder_.rings()[index];
    size_t& wanted = cpus_[index].wanted;
    const size_t page_size = recorder_.layout().page_size;
    // One page stays free for a switch that has been held back.
    const ftrace::Ring::PagesRead read = ring.read_pages(room.first(std::min(room.size() - page_size, wanted)));
    // While tracing is on, reading until the ring is empty would chase the agent's own events for ever.
    if (stopped_ ? read.size == 0 : read.caught_up) {
        wanted = 0;
    } else if (wanted != everything) {
        wanted -= read.size;
    }
    if (!own_turns_) return read.size;
    // The turns in which the last probes were answered stay, as evidence of an emulated clock. Packed anew, each page
    // and the held switch make two pages at most.
    if (!stopped_ && read.caught_up && read.size <= quiet_pages * page_size && 2 * read.size + page_size <= room.size())
        return own_turns_->thin_out(ring.cpu(), {room.data(), read.size}).copy(room.data(), room.size());
    const std::string held = own_turns_->release(ring.cpu());
    if (!held.empty()) std::memmove(&room[held.size()], room.data(), read.size);
    return held.copy(room.data(), held.size()) + read.size;
}

void Stream::report_names_and_losses() {
    has_news_ = false;
    recorder_.send_new_task_names([this](ftrace::Metadata kind, std::string_view text) {
        send(Type::metadata, static_cast<uint64_t>(kind), text);
    });
    for (size_t index = 0; index < cpus_.size(); ++index) {
        ftrace::Ring& ring = recorder_.rings()[index];
        const uint64_t total = ring.lost_events() + (boot_ ? boot_->lost_events(ring.cpu()) : 0);
        if (std::exchange(cpus_[index].reported_loss, total) == total) continue;
        send(Type::loss, 0, wire::serialize(wire::Loss{ring.cpu(), ftrace::now(clock_), total}));
    }
}

void Stream::send_marks() {
    report_names_and_losses();
    for (size_t lane = 0; lane < lanes_.size(); ++lane) {
        lanes_[lane].send(wire::encode(Type::mark, nonce_, *mark_, wire::serialize(wire::Mark{lane_bytes_[lane]})));
    }
    send(Type::flushed, *mark_);
    mark_.reset();
}

}  // namespace vtrace::agent
