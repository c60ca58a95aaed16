// The host's kernel, traced once in a private instance for all the sessions that want the same events. Their parts
// share its segments. It has a thread of its own, to which every method hands its work.
//
// On standby, the feed is ready for a boot. Its events are off, and the kernel itself turns them on when any VM's
// process makes a vCPU thread. So the host is being recorded before that guest's first instruction, and nothing waits
// for vtraced. What is recorded then is kept in memory for a while, for the session that is about to ask for it.
//
// A watch keeps the feed on, and has it hold a window in memory in the same way.
#pragma once

#include <future>
#include <list>
#include <thread>

#include "common/ftrace/recorder.h"
#include "daemon/host/recent_pages.h"
#include "daemon/host/ring_readers.h"
#include "daemon/session/source.h"

namespace vtrace::daemon {

class HostFeed {
public:
    // One session's use of the feed. Its methods block.
    class Subscription {
    public:
        // `buffer_bytes` is as in ftrace::Request. Rings that are being written to keep their size.
        Subscription(std::shared_ptr<HostFeed> feed, uint64_t buffer_bytes);
        Subscription(const Subscription&) = delete;
        Subscription& operator=(const Subscription&) = delete;
        ~Subscription();

        // All metadata but the symbols.
        void describe(const ftrace::MetadataSink& sink);
        [[nodiscard]] const ftrace::Layout& layout() const { return layout_; }

        // From here until end(), the part is the feed's to write to. It gets what the feed still has from the host time
        // `since` on. The mailbox is woken if it fails.
        void begin(Part& part, Mailbox& mailbox, std::optional<uint64_t> since);
        [[nodiscard]] bool has_failed() const { return failed_; }
        // Brings in all that has been recorded so far.
        void flush();
        // Does so a last time. Throws what has ended the part early, such as LimitReached.
        void end();

    private:
        friend class HostFeed;

        std::shared_ptr<HostFeed> feed_;
        ftrace::Layout layout_;
        Part* part_ = nullptr;
        Mailbox* mailbox_ = nullptr;
        std::map<uint32_t, uint64_t> lost_before_;  // by CPU
        SteadyClock::time_point next_anchor_;
        std::exception_ptr failure_;
        std::atomic<bool> failed_{false};
    };

    // Reads along with the feed, on one of the feed's threads at a time.
    class Watcher {
    public:
        virtual ~Watcher() = default;

        struct Progress {
            uint64_t until = 0;        // every CPU's events up to this host time have been seen
            uint64_t whole_since = 0;  // the window holds every CPU's pages from this host time on
            bool is_full = false;      // of pages, so that it is shorter than was asked for
            uint64_t lost_events = 0;  // since the last call
        };

        // Each CPU's come in order.
        virtual void see(std::span<const ThreadEvent> events) = 0;
        // After every ftrace::flush_interval.
        virtual void caught_up(const Progress& progress) = 0;
    };

    // Sets up the instance, with tracing off. Throws if the request cannot be met.
    HostFeed(std::string instance_name, const ftrace::Request& request, HostClock clock);
    HostFeed(const HostFeed&) = delete;
    HostFeed& operator=(const HostFeed&) = delete;
    ~HostFeed();

    // Blocks.
    void set_standby(bool standby);
    // Blocks. There is one at most; null for none.
    void set_watcher(Watcher* watcher, std::chrono::nanoseconds window = {});
    // Turns the events on as a new vCPU thread does. Does not block.
    void expect_boot();

private:
    std::future<void> post(std::function<void()> job);

    // The rest is for the feed's own thread, and for the readers while it waits for them.
    void run(const std::stop_token& stop);
    void wait_and_pump(SteadyClock::time_point deadline);
    void run_jobs();
    void resize_unless_tracing(uint64_t ring_bytes);
    void arm();
    void check_tripwire();
    void adjust_tracing();
    [[nodiscard]] bool expects_boot() const { return SteadyClock::now() < expect_boot_until_; }
    void subscribe(Subscription& subscription, std::optional<uint64_t> since);
    void unsubscribe(Subscription& subscription);
    bool flush();
    void take(uint32_t cpu, std::string_view pages, std::span<const ThreadEvent> events);
    void keep(RecentPages::Piece piece);
    void for_subscribers(const std::function<void(Subscription&)>& action);
    void fail_all(const std::exception_ptr& failure);
    void note_time_of_day(Subscription& subscription) const;

    const std::string name_;
    const HostClock clock_;
    ftrace::Recorder recorder_;
    std::optional<ftrace::Recorder> tripwire_;  // records nothing but the event that turns the feed's events on
    Fd tripwire_pipe_;
    bool has_triggers_ = false;
    bool tracing_ = false;
    size_t users_ = 0;  // subscriptions, begun or not
    std::list<Subscription*> subscribers_;
    SteadyClock::time_point expect_boot_until_;
    RecentPages recent_;
    Watcher* watcher_ = nullptr;
    std::chrono::nanoseconds window_{};
    uint64_t lost_told_ = 0;  // to the watcher
    ThreadNames names_;
    RingReaders readers_{ThreadEventDecoder{recorder_.layout().geometry()}, recorder_.layout().cpus,
                         std::bind_front(&HostFeed::take, this)};
    std::mutex taking_;  // among the readers, over the subscribers, the watcher, the names and the recent pages
    SteadyClock::time_point next_poll_;

    Mailbox wake_;
    std::mutex mutex_;
    std::vector<std::packaged_task<void()>> jobs_;
    std::jthread thread_;
};

}  // namespace vtrace::daemon
