// Where a source puts one future trace file: metadata, clock samples and each CPU's pages. Used by one thread, but
// for the methods that add and remove copies.
// Anything here may be fed by a hostile guest; what is over a limit throws Errc::protocol.
#pragma once

#include <span>

#include "daemon/store/spool.h"

namespace vtrace::daemon {

constexpr uint32_t max_cpus = 4096;
constexpr uint32_t max_page_size = 64 * KiB;
constexpr uint64_t max_metadata_bytes = 64 * MiB;

class Part {
public:
    Part(Spool& spool, PartInfo info);
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    ~Part();

    // Changes are stored by save_info().
    PartInfo& info() { return info_; }
    void save_info();
    void remark(std::string sentence);
    // One that is true of this session only, and so is not for copies.
    void remark_without_copies(std::string sentence);

    // Before set_layout(), any kind; afterwards only task names.
    void add_metadata(ftrace::Metadata kind, std::string_view text);
    [[nodiscard]] bool has_metadata() const { return metadata_bytes_ > 0; }
    // Symbols are read once for each boot. Takes them from `cache` and returns true, or else has set_layout() leave
    // them there.
    bool reuse_symbols(const fs::path& cache);
    // Ends the metadata and makes it durable, ahead of the first page.
    void set_layout(ftrace::Layout layout);

    void add(const Probe& probe);
    void add(const TscOffset& offset);
    void add_pause(uint64_t host_time);
    // Says that this machine's pages from before the host time are missing, so that no other's are kept either.
    void set_horizon(uint64_t host_time) { write_horizon(directory_, host_time); }
    void set_lost(uint32_t cpu, uint64_t total);

    // The pieces of a CPU's pages, in order; they need not end where pages do.
    void write_pages(uint32_t cpu, std::string_view bytes);
    void splice_pages(uint32_t cpu, const Pipe& from, size_t size);

    // For pages that belong to several parts. Each part is charged first, which throws LimitReached. Then `write` puts
    // them, once, into a segment that all the parts have as a hard link. Several threads may do that for different
    // CPUs.
    void charge_pages(size_t size) { spool_.charge_pages(directory_, size); }
    static void write_shared(std::span<Part* const> parts, uint32_t cpu, size_t size,
                             const std::function<void(int segment)>& write);

    // Another session's part, which gets all that this one gets.
    struct Copy {
        Part& part;
        std::function<void()> wake;      // called when `ended` has been set
        std::atomic<bool> ended{false};  // until then, or until it is removed, the part is not its owner's to use
        std::exception_ptr failure;
    };
    // From any thread, once this part has its layout. The other must be new. It leaves out pages from before `since`.
    void add_copy(Copy& copy, uint64_t since);
    void remove_copy(Copy& copy);
    // They are left with this part's ended_by and completeness.
    void end_copies() noexcept;

    // Instead of metadata and pages, a part may hold bytes that the store does not understand. A flight recorder drops
    // the oldest, so the file has to make sense from the start of any `piece`.
    // A source that cuts the segments itself need make sense only from each cut, and keeps them under `segment_size`.
    enum class Segments { cut_by_store, cut_by_source };
    void begin_bytes(std::string file_name, Segments segments = Segments::cut_by_store);
    void cut_segment() { close_segment(0); }
    void append(std::string_view piece) { write_pages(0, piece); }

    // To be called a few times a second.
    void tick();
    // Never throws, since it also runs when the disk is full.
    void end(const std::string& ended_by, bool complete) noexcept;

private:
    struct Cpu {
        Fd segment;          // only in the first of the parts that share it
        size_t sharers = 0;  // 0 if no segment is open
        uint64_t sequence = 0;
        uint64_t size = 0;
        uint64_t lost = 0;
        bool lost_changed = false;
    };

    Cpu& cpu_at(uint32_t cpu);
    [[nodiscard]] fs::path segment_path(uint32_t cpu) const;
    void write_with_copies(uint32_t cpu, size_t size, const std::function<void(int segment)>& write);
    void note(const auto& record);
    void for_copies(const std::function<void(Part&)>& action);
    void take_info(const PartInfo& original);
    void close_segment(uint32_t cpu);
    void close_segments();
    void save_losses();
    void charge_log();

    Spool& spool_;
    PartInfo info_;
    fs::path directory_;
    PartLogWriter log_;
    uint64_t log_charged_ = 0;
    uint64_t log_compacted_ = 0;
    Fd symbols_;
    fs::path symbols_cache_;
    uint64_t metadata_bytes_ = 0;
    uint64_t format_bytes_ = 0;
    std::vector<Cpu> cpus_;
    uint64_t rotated_at_;
    bool rotates_ = true;

    std::mutex mutex_;  // over the notes and the CPUs' losses, and over these
    std::vector<Copy*> copies_;
    PartInfo info_for_copies_;
    std::vector<std::string> own_remarks_;
};

}  // namespace vtrace::daemon
