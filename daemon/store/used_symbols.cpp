#include "daemon/store/used_symbols.h"

#include <charconv>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <span>

#include "common/base/mapped_file.h"
#include "daemon/store/spool_layout.h"

namespace vtrace::daemon {
namespace {

// Beside more pages than this, the whole table is too little to be worth another pass over them.
constexpr uint64_t most_page_bytes = 256 * MiB;
// No kernel has so much, but a guest may say that it does.
constexpr uint64_t most_table_bytes = 32 * MiB;
constexpr size_t longest_line = 1024;
constexpr size_t most_module_symbols = 1'000'000;
constexpr int most_aliases = 64;
// Below are offsets into the per-CPU area, and the zeros of a kernel that hides its addresses.
constexpr uint64_t lowest_address = MiB;
constexpr uint64_t largest_function = MiB;

// A line is `ADDRESS TYPE NAME`, and for a module's symbol then a tab and `[MODULE]`.
uint64_t address_of(std::string_view line) {
    uint64_t address = 0;
    std::from_chars(line.data(), line.data() + line.size(), address, 16);
    return address;
}

// The line that holds this byte, with its end.
std::string_view line_at(std::string_view text, size_t at) {
    const size_t from = at - std::min(at, longest_line);
    const size_t begin = from + (text.substr(from, at - from).rfind('\n') + 1);
    return text.substr(begin, at - begin + std::min(text.substr(at, longest_line).find('\n'), longest_line) + 1);
}

// Where the first line begins of which `is_before` does not hold. So few of a table's lines are ever looked at.
size_t partition_point(std::string_view text, auto is_before) {
    const auto offsets = std::views::iota(size_t{0}, text.size());
    return std::ranges::partition_point(offsets, [&](size_t at) { return is_before(line_at(text, at)); }) -
           offsets.begin();
}

std::string sorted_by_address(std::string_view text) {
    std::vector<std::pair<uint64_t, std::string_view>> lines;
    for (size_t at = 0; at < text.size() && lines.size() < most_module_symbols; at += lines.back().second.size()) {
        const std::string_view rest = text.substr(at);
        lines.emplace_back(address_of(rest), rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1));
    }
    std::ranges::stable_sort(lines, {}, [](const auto& line) { return line.first; });
    std::string sorted;
    sorted.reserve(text.size());
    for (const auto& line : lines) sorted += line.second;
    return sorted;
}

// Lines in the order of their addresses, and which of them are used.
class Table {
public:
    explicit Table(std::string_view text)
        : text_{text.substr(partition_point(text, [](auto line) { return address_of(line) < lowest_address; }))} {
        if (text_.empty()) return;
        first_ = address_of(text_);
        last_ = address_of(line_at(text_, text_.size() - 1));
        last_ += std::min(largest_function, ~last_);
    }

    [[nodiscard]] bool empty() const { return text_.empty(); }
    [[nodiscard]] uint64_t first() const { return first_; }
    [[nodiscard]] uint64_t last() const { return last_; }

    // With its aliases, and with the next symbol, from which libtraceevent learns where it ends.
    void use(uint64_t address) {
        if (address < first_ || address > last_) return;
        if (const auto next = known_.upper_bound(address); next != known_.end() && next->second <= address) return;
        size_t at = partition_point(text_, [address](auto line) { return address_of(line) <= address; });
        if (at == 0) return;
        const uint64_t start = address_of(line_at(text_, at - 1));
        if (at < text_.size()) used_.insert(at);
        known_[at < text_.size() ? address_of(text_.substr(at)) : UINT64_MAX] = start;
        for (int count = 0; count < most_aliases && at > 0; ++count) {
            const std::string_view line = line_at(text_, at - 1);
            if (address_of(line) != start) break;
            used_.insert(at = line.data() - text_.data());
        }
    }

    [[nodiscard]] std::string used_lines() const {
        std::string lines;
        for (const size_t at : used_) lines += line_at(text_, at);
        return lines;
    }

private:
    std::string_view text_;
    uint64_t first_ = UINT64_MAX;
    uint64_t last_ = 0;
    std::set<size_t> used_;               // offsets of lines
    std::map<uint64_t, uint64_t> known_;  // where each used symbol begins, by where it ends
};

// The kernel aligns events to 4 bytes.
template <typename Word>
void use_words(Table& kernel, Table& modules, std::string_view pages, std::endian order) {
    const uint64_t first = std::min(kernel.first(), modules.first());
    const uint64_t span = std::max(kernel.last(), modules.last()) - first;
    std::array<Word, 509> recent{};
    for (size_t at = 0; at + sizeof(Word) <= pages.size(); at += 4) {
        const auto word = load<Word>(&pages[at], order);
        if (word - first > span || std::exchange(recent[word % recent.size()], word) == word) continue;
        kernel.use(word);
        modules.use(word);
    }
}

}  // namespace

void keep_used_symbols(const fs::path& part, PageGeometry geometry) {
    const fs::path file = part / "symbols";
    const std::vector<Segment> segments = list_segments(part);
    const uint64_t page_bytes =
        std::transform_reduce(segments.begin(), segments.end(), uint64_t{0}, std::plus{}, std::mem_fn(&Segment::size));
    if (!fs::exists(file) || fs::file_size(file) > most_table_bytes || page_bytes > most_page_bytes) return;
    const MappedFile table{open_file(file, O_RDONLY).get()};
    // The kernel's own come first, and in order.
    const size_t own = partition_point(table.bytes(), [](auto line) { return !line.ends_with("]\n"); });
    const std::string of_modules = sorted_by_address(table.bytes().substr(own));
    Table kernel{table.bytes().substr(0, own)};
    Table modules{of_modules};

    std::vector<char> buffer(256 * KiB);
    for (const Segment& segment : std::span{segments}.first(kernel.empty() && modules.empty() ? 0 : segments.size())) {
        read_segment(segment, buffer, [&](std::span<char> pages) {
            const auto scan = geometry.long_size == 4 ? use_words<uint32_t> : use_words<uint64_t>;
            scan(kernel, modules, {pages.data(), pages.size()}, geometry.order);
        });
    }
    // By a new file, since other sessions share the old one.
    replace_file(file, kernel.used_lines() + modules.used_lines());
}

}  // namespace vtrace::daemon
