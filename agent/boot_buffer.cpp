#include "agent/boot_buffer.h"

#include <array>
#include <cmath>
#include <thread>

#include "common/base/text.h"
#include "common/ftrace/tracefs.h"

extern "C" {
#include <traceevent/kbuffer.h>
}

namespace vtrace::agent {
namespace {

using ftrace::tracefs_root;

// A time from a `stats` file, in the units of the buffer's pages. Nanosecond clocks are shown in whole microseconds.
uint64_t stat_time(std::string_view stats, std::string_view key) {
    const size_t at = stats.find(key);
    if (at == std::string_view::npos) return 0;
    const auto parts = split(stats.substr(0, stats.find('\n', at)).substr(at + key.size()), " .");
    if (parts.empty()) return 0;
    const uint64_t whole = to_number<uint64_t>(parts[0]).value_or(0);
    return parts.size() == 1 ? whole : whole * 1'000'000'000 + to_number<uint64_t>(parts[1]).value_or(0) * 1000;
}

}  // namespace

std::unique_ptr<BootBuffer> BootBuffer::find(ftrace::TraceClock clock, PageGeometry geometry) {
    if (read_file("/proc/cmdline").find("trace_event=") == std::string::npos) return nullptr;
    if (trim(read_file(tracefs_root() / "set_event")).empty()) return nullptr;
    const std::string clocks = read_file(tracefs_root() / "trace_clock");
    std::string boot_clock = clocks.substr(0, clocks.find(']')).substr(clocks.find('[') + 1);
    const bool resized =
        ftrace::page_geometry(read_file(tracefs_root() / "events/header_page")).page_size != geometry.page_size;
    if (boot_clock == "counter" || boot_clock == "uptime" || resized) return nullptr;
    return std::make_unique<BootBuffer>(clock, std::move(boot_clock), geometry);
}

BootBuffer::BootBuffer(ftrace::TraceClock clock, std::string boot_clock, PageGeometry geometry)
    : clock_{clock}, boot_clock_{std::move(boot_clock)}, geometry_{geometry} {
    const std::string enabled = read_file(tracefs_root() / "set_event");
    for (const std::string_view event : split(enabled, "\n")) events_.emplace_back(event);
    for (ftrace::Ring& ring : ftrace::open_rings(tracefs_root(), geometry)) {
        const uint32_t cpu = ring.cpu();
        cpus_.emplace(cpu, Cpu{std::move(ring), PageBuilder{geometry}});
    }
    first_ns_ = ftrace::pair_with_nanoseconds(clock_);
    first_ = pair_with_boot_clock();
}

BootBuffer::~BootBuffer() {
    // With its events off, the top-level buffer is left as on any other boot.
    const Fd tracing_on{end_ == 0 ? -1 : ::open((tracefs_root() / "tracing_on").c_str(), O_WRONLY | O_CLOEXEC)};
    if (tracing_on) std::ignore = ::write(tracing_on.get(), "1", 1);
}

ftrace::Pairing BootBuffer::pair_with_boot_clock() const {
    if (boot_clock_ == "x86-tsc") return ftrace::pair_clocks(clock_, [] { return now(ftrace::TraceClock::tsc); });
    // User space cannot read most trace clocks, but this file shows the current one.
    const Fd stats = open_file(tracefs_root() / "per_cpu/cpu0/stats", O_RDONLY);
    return ftrace::pair_clocks(clock_, [&] {
        std::array<char, 512> text;
        const ssize_t size = ::pread(stats.get(), text.data(), text.size(), 0);
        return stat_time({text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}, "now ts:") + 500;
    });
}

void BootBuffer::calibrate() {
    uint64_t oldest = UINT64_MAX;
    for (const auto& [number, cpu] : cpus_) {
        const auto stats = try_read_file(tracefs_root() / "per_cpu" / ("cpu" + std::to_string(number)) / "stats");
        if (stats && !stats->starts_with("entries: 0\n"))
            oldest = std::min(oldest, stat_time(*stats, "oldest event ts:"));
    }
    if (boot_clock_ != name_of(clock_)) {
        constexpr uint64_t shortest_baseline_ns = 500'000'000;
        const uint64_t elapsed = now(ftrace::TraceClock::mono_raw) - first_ns_.other;
        std::this_thread::sleep_for(
            std::chrono::nanoseconds{shortest_baseline_ns - std::min(elapsed, shortest_baseline_ns)});
        anchor_ = pair_with_boot_clock();
        const ftrace::Pairing last_ns = ftrace::pair_with_nanoseconds(clock_);
        const long double ticks_per_ns =
            static_cast<long double>(last_ns.ours - first_ns_.ours) / (last_ns.other - first_ns_.other);

        // The boot clock usually counts the very nanoseconds of mono_raw, whose rate is known far better than ours
        // of the boot clock. That rate is taken whenever the readings allow it.
        const auto baseline = static_cast<long double>(anchor_.other - first_.other);
        const long double measured = (anchor_.ours - first_.ours) / baseline;
        const long double reading_error = std::max(anchor_.error, first_.error) + 500 * ticks_per_ns;
        const long double tolerance = 2 * reading_error / baseline;
        rate_ = std::abs(measured - ticks_per_ns) <= tolerance ? ticks_per_ns : measured;
        const uint64_t reach = anchor_.other - std::min(oldest, anchor_.other);
        error_ns_ = std::llround((reading_error + reach * (tolerance + std::abs(rate_ - measured))) / ticks_per_ns);
    }
    first_time_ = oldest == UINT64_MAX ? UINT64_MAX : restamp(oldest);
}

uint64_t BootBuffer::restamp(uint64_t time) const {
    const long double ours = anchor_.ours + rate_ * (static_cast<long double>(time) - anchor_.other);
    return static_cast<uint64_t>(std::max(ours, 1.0L));
}

void BootBuffer::close(uint64_t time) {
    end_ = time;
    ftrace::write_setting(tracefs_root() / "tracing_on", "0");
    ftrace::write_setting(tracefs_root() / "set_event", "");
}

std::string BootBuffer::next_pages(uint32_t cpu, size_t size) {
    const auto found = cpus_.find(cpu);
    if (found == cpus_.end() || found->second.finished) return {};
    auto& [ring, builder, finished] = found->second;

    const std::unique_ptr<kbuffer, decltype(&kbuffer_free)> reader{
        kbuffer_alloc(geometry_.long_size == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
                      geometry_.order == std::endian::big ? KBUFFER_ENDIAN_BIG : KBUFFER_ENDIAN_LITTLE),
        &kbuffer_free};
    std::string page(geometry_.page_size, '\0');
    std::string pages;
    while (!finished && pages.size() < size) {
        finished = ring.read_pages(page).size == 0;
        if (!finished) {
            kbuffer_load_subbuffer(reader.get(), page.data());
            if (const int lost = kbuffer_missed_events(reader.get())) builder.mark_loss(std::max(lost, 0));
            unsigned long long time = 0;
            for (void* event = kbuffer_read_event(reader.get(), &time); event != nullptr && restamp(time) < end_;
                 event = kbuffer_next_event(reader.get(), &time)) {
                const size_t length = std::min<size_t>(kbuffer_event_size(reader.get()), builder.largest_payload());
                builder.add(restamp(time), {static_cast<const char*>(event), length});
            }
        }
        pages += builder.take(finished);
    }
    return pages;
}

uint64_t BootBuffer::lost_events(uint32_t cpu) {
    const auto found = cpus_.find(cpu);
    return found == cpus_.end() ? 0 : found->second.ring.lost_events();
}

}  // namespace vtrace::agent
