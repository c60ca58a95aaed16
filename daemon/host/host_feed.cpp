#include "daemon/host/host_feed.h"

#include <fmt/core.h>

#include "daemon/runtime/log.h"
#include "daemon/runtime/loop.h"

namespace vtrace::daemon {
namespace {

using namespace std::chrono_literals;

// libvirt has QEMU name a vCPU's thread, as in "CPU 0/KVM", and the thread does that before anything else.
const std::string new_vcpu_event = "task:task_rename";
const std::string new_vcpu_filter = R"(newcomm ~ "*CPU*/*")";

// From a VM's first vCPU thread until libvirt says that it has started.
constexpr auto longest_vm_start = 30s;
// From a guest's first instruction until its session has subscribed.
constexpr auto longest_lookback = 10s;

// A poll costs time for every ring, so the more there are, the more of them have to fill up before the next.
constexpr auto poll_interval_per_ring = 10us;

// Rings are pinned memory, and a feed may stand by for months.
uint64_t standby_ring_size() { return std::max(ftrace::Recorder::ring_size(0) / 4, 256 * KiB); }

void set_fact(PartInfo& info, const std::string& name, int64_t value) {
    std::erase_if(info.facts, [&](const Fact& fact) { return fact.name == name; });
    info.facts.push_back({name, value});
}

}  // namespace

HostFeed::Subscription::Subscription(std::shared_ptr<HostFeed> feed, uint64_t buffer_bytes) : feed_{std::move(feed)} {
    const uint64_t wanted = ftrace::Recorder::ring_size(buffer_bytes);
    feed_
        ->post([&, &recorder = feed_->recorder_] {
            if (wanted > recorder.layout().buffer_bytes || feed_->users_ == 0) feed_->resize_unless_tracing(wanted);
            layout_ = recorder.layout();
            ++feed_->users_;
        })
        .get();
}

HostFeed::Subscription::~Subscription() {
    feed_
        ->post([this] {
            feed_->subscribers_.remove(this);
            --feed_->users_;
        })
        .wait();
}

void HostFeed::Subscription::describe(const ftrace::MetadataSink& sink) {
    feed_->recorder_.describe_events(sink);
    ftrace::TaskNames{}.send_all(sink);
}

void HostFeed::Subscription::begin(Part& part, Mailbox& mailbox, std::optional<uint64_t> since) {
    part_ = &part;
    mailbox_ = &mailbox;
    feed_->post([&] { feed_->subscribe(*this, since); }).get();
}

void HostFeed::Subscription::flush() {
    feed_->post([this] { feed_->flush(); }).get();
}

void HostFeed::Subscription::end() {
    feed_->post([this] { feed_->unsubscribe(*this); }).get();
    if (failure_) std::rethrow_exception(failure_);
}

HostFeed::HostFeed(std::string instance_name, const ftrace::Request& request, HostClock clock)
    : name_{std::move(instance_name)},
      clock_{clock},
      recorder_{name_, request},
      thread_{[this](const std::stop_token& stop) { run(stop); }} {}

HostFeed::~HostFeed() {
    thread_.request_stop();
    wake_.wake();
}

std::future<void> HostFeed::post(std::function<void()> job) {
    const std::scoped_lock lock{mutex_};
    wake_.wake();
    return jobs_.emplace_back(std::move(job)).get_future();
}

void HostFeed::set_standby(bool standby) {
    post([=, this] {
        if (standby == tripwire_.has_value()) return;
        if (standby) {
            arm();
            return;
        }
        tripwire_pipe_ = {};
        tripwire_.reset();
        expect_boot_until_ = {};
        if (!tracing_) recorder_.stop();
    }).get();
}

void HostFeed::set_watcher(Watcher* watcher, std::chrono::nanoseconds window) {
    post([=, this] {
        if (watcher != nullptr && watcher_ == nullptr) {
            if (const uint64_t wanted = ftrace::Recorder::ring_size(0); wanted > recorder_.layout().buffer_bytes)
                resize_unless_tracing(wanted);
        }
        watcher_ = watcher;
        window_ = window;
        adjust_tracing();
    }).get();
}

void HostFeed::expect_boot() {
    post([this] {
        if (!tripwire_) return;
        expect_boot_until_ = SteadyClock::now() + longest_vm_start;
        adjust_tracing();
    });
}

// The kernel drops events while it resizes, and marks no loss, so that a vCPU could seem to stall.
void HostFeed::resize_unless_tracing(uint64_t ring_bytes) {
    if (tripwire_) adjust_tracing();
    if (!tracing_ && ring_bytes != recorder_.layout().buffer_bytes) recorder_.resize(ring_bytes);
}

void HostFeed::arm() {
    tripwire_.emplace(name_ + "-tripwire", ftrace::Request{.events = {new_vcpu_event},
                                                           .filter = new_vcpu_filter,
                                                           .clock = recorder_.layout().clock,
                                                           .buffer_bytes = 4 * KiB,
                                                           .kernel_names_tasks = false});
    tripwire_pipe_ = tripwire_->open_text_pipe();
    tripwire_->start();
    if (!std::exchange(has_triggers_, true)) recorder_.turn_events_on_at(new_vcpu_event, new_vcpu_filter);
    if (tracing_) return;
    recorder_.set_events_on(false);
    recorder_.start();
}

void HostFeed::check_tripwire() {
    std::array<char, 4096> text;
    while (tripwire_ && ::read(tripwire_pipe_.get(), text.data(), text.size()) > 0)
        expect_boot_until_ = SteadyClock::now() + longest_vm_start;
}

void HostFeed::adjust_tracing() {
    check_tripwire();
    if (!tracing_ || (!expects_boot() && watcher_ == nullptr)) recent_.clear(clock_.now());
    const bool wanted = !subscribers_.empty() || expects_boot() || watcher_ != nullptr;
    if (std::exchange(tracing_, wanted) != wanted) {
        // On standby, tracing has to stay on for the kernel to turn the events on.
        if (has_triggers_) recorder_.set_events_on(wanted);
        if (wanted) recorder_.start();
        if (!wanted && !tripwire_) recorder_.stop();
        // No later session is to get what is left.
        if (!wanted) flush();
    }
    if (!tracing_ && users_ == 0 && tripwire_ && recorder_.layout().buffer_bytes > 2 * standby_ring_size())
        recorder_.resize(standby_ring_size());
}

void HostFeed::run(const std::stop_token& stop) {
    set_batch_scheduling(true);
    auto next_flush = SteadyClock::now();
    while (!stop.stop_requested()) {
        try {
            wait_and_pump(tracing_ ? next_flush : SteadyClock::time_point::max());
            if (SteadyClock::now() >= next_flush) {
                next_flush = SteadyClock::now() + ftrace::flush_interval;
                if (tracing_) flush();
            }
            run_jobs();
            adjust_tracing();
        } catch (const std::exception& error) {
            if (subscribers_.empty()) log::warn("Tracing the host failed: {}", error.what());
            fail_all(std::current_exception());
            run_jobs();
            std::this_thread::sleep_for(ftrace::flush_interval);
        }
    }
}

void HostFeed::run_jobs() {
    wake_.take();
    std::vector<std::packaged_task<void()>> jobs;
    {
        const std::scoped_lock lock{mutex_};
        jobs.swap(jobs_);
    }
    for (auto& job : jobs) job();
}

void HostFeed::wait_and_pump(SteadyClock::time_point deadline) {
    std::vector<pollfd> fds{wake_.watch(), {tripwire_pipe_.get(), POLLIN, 0}};
    const std::span rings = std::span{recorder_.rings()}.first(tracing_ ? recorder_.rings().size() : 0);
    for (const ftrace::Ring& ring : rings) {
        fds.push_back(ring.watch());
        if (ring.resting()) deadline = std::min(deadline, SteadyClock::now() + ftrace::Ring::rest);
    }
    std::this_thread::sleep_until(next_poll_);
    poll_until(fds, deadline);
    next_poll_ = SteadyClock::now() + rings.size() * poll_interval_per_ring;
    if (fds[1].revents != 0) check_tripwire();
    std::vector<ftrace::Ring*> filling;
    for (size_t index = 0; index < rings.size(); ++index) {
        if (rings[index].is_filling(fds[2 + index].revents)) filling.push_back(&rings[index]);
    }
    readers_.drain(filling, recorder_.layout().buffer_bytes);
}

void HostFeed::subscribe(Subscription& subscription, std::optional<uint64_t> since) {
    // What is in the rings is from before this session.
    adjust_tracing();
    if (tracing_) flush();
    const PageGeometry geometry = subscription.layout_.geometry();
    // A page holds the events of up to one interval after its time.
    const uint64_t oldest = since ? clock_.before(*since, 2 * ftrace::flush_interval) : UINT64_MAX;
    // The new part needs the names that the others have been given already.
    names_ = {};
    ThreadEventDecoder decoder{geometry};
    for (const RecentPages::Piece& recent : recent_.pieces()) {
        std::string_view pages = recent.pages;
        while (!pages.empty() && PageHeader::read(pages.data(), geometry).time < oldest)
            pages.remove_prefix(geometry.page_size);
        subscription.part_->write_pages(recent.cpu, pages);
        ThreadEventDecoder::Holder unknown;
        names_.learn(decoder.decode(pages, unknown));
    }
    for (ftrace::Ring& ring : recorder_.rings()) subscription.lost_before_[ring.cpu()] = ring.lost_events();
    note_time_of_day(subscription);
    subscribers_.push_back(&subscription);
    adjust_tracing();
}

void HostFeed::unsubscribe(Subscription& subscription) {
    try {
        const bool is_last = subscribers_ == std::list{&subscription} && !tripwire_ && watcher_ == nullptr;
        if (is_last) recorder_.stop();
        subscription.next_anchor_ = {};
        while (flush() && is_last) {
        }
    } catch (const std::exception&) {
        fail_all(std::current_exception());
    }
    subscribers_.remove(&subscription);
    adjust_tracing();
}

// True if it found any page.
bool HostFeed::flush() {
    // An event gets its time a moment before it can be read.
    const uint64_t until = clock_.before(clock_.now(), 1ms);
    std::vector<ftrace::Ring*> rings;
    for (ftrace::Ring& ring : recorder_.rings()) rings.push_back(&ring);
    const bool found = readers_.drain(rings, recorder_.layout().buffer_bytes);
    uint64_t all_lost = 0;
    for (ftrace::Ring& ring : recorder_.rings()) {
        const uint64_t lost = ring.lost_events();
        all_lost += lost;
        for_subscribers([&](Subscription& subscription) {
            subscription.part_->set_lost(ring.cpu(), lost - subscription.lost_before_[ring.cpu()]);
        });
    }
    for_subscribers([this, names = names_.take()](Subscription& subscription) {
        Part& part = *subscription.part_;
        ftrace::send_lines(ftrace::Metadata::tasks, names,
                           [&](auto kind, std::string_view text) { part.add_metadata(kind, text); });
        if (SteadyClock::now() >= subscription.next_anchor_) note_time_of_day(subscription);
        part.tick();
    });
    const uint64_t newly_lost = all_lost - std::exchange(lost_told_, all_lost);
    if (watcher_ != nullptr) watcher_->caught_up({until, recent_.whole_since(), recent_.take_fullness(), newly_lost});
    return found;
}

void HostFeed::take(uint32_t cpu, std::string_view pages, std::span<const ThreadEvent> events) {
    const bool keeps = watcher_ != nullptr || expects_boot();
    std::string copy{keeps ? pages : ""};
    std::vector<Part*> parts;
    {
        const std::scoped_lock lock{taking_};
        if (watcher_ != nullptr) watcher_->see(events);
        if (!subscribers_.empty()) names_.learn(events);
        keeps ? keep({clock_.now(), cpu, std::move(copy)}) : recent_.clear(clock_.now());
        for_subscribers([&](Subscription& subscription) {
            subscription.part_->charge_pages(pages.size());
            parts.push_back(subscription.part_);
        });
    }
    if (parts.empty()) return;
    try {
        Part::write_shared(parts, cpu, pages.size(), [pages](int segment) { write_all(segment, pages); });
    } catch (const std::exception&) {
        const std::scoped_lock lock{taking_};
        fail_all(std::current_exception());
    }
}

void HostFeed::keep(RecentPages::Piece piece) {
    // For a boot, as much as full-sized rings would hold. The rings' real size follows the host's free memory.
    const uint64_t rings = recorder_.rings().size();
    const uint64_t most = watcher_ != nullptr ? std::min(4 * recorder_.layout().buffer_bytes * rings, GiB)
                                              : std::min(16 * MiB * rings, 512 * MiB);
    const uint64_t oldest = clock_.before(piece.read_at, std::max<std::chrono::nanoseconds>(window_, longest_lookback));
    recent_.add(std::move(piece), oldest, most);
}

// One that fails, as at its own session's size limit, ends alone.
void HostFeed::for_subscribers(const std::function<void(Subscription&)>& action) {
    subscribers_.remove_if([&](Subscription* subscription) {
        try {
            action(*subscription);
            return false;
        } catch (const std::exception&) {
            subscription->failure_ = std::current_exception();
            subscription->failed_ = true;
            subscription->mailbox_->wake();
            return true;
        }
    });
}

void HostFeed::fail_all(const std::exception_ptr& failure) {
    for_subscribers([&](Subscription&) { std::rethrow_exception(failure); });
}

// Again and again, because the two clocks drift apart in a session that runs for days.
void HostFeed::note_time_of_day(Subscription& subscription) const {
    subscription.next_anchor_ = SteadyClock::now() + 1min;
    const ftrace::Pairing pairing =
        ftrace::pair_clocks(clock_.kind(), [] { return std::chrono::system_clock::now().time_since_epoch() / 1ns; });
    const auto seconds = static_cast<time_t>(pairing.other / 1'000'000'000);
    tm local{};
    ::localtime_r(&seconds, &local);
    PartInfo& info = subscription.part_->info();
    set_fact(info, "anchor_trace_ns", static_cast<int64_t>(clock_.to_ns(pairing.ours)));
    set_fact(info, "anchor_unix_ns", static_cast<int64_t>(pairing.other));
    set_fact(info, "utc_offset_s", local.tm_gmtoff);
    subscription.part_->save_info();
}

}  // namespace vtrace::daemon
