#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <vector>

namespace vtrace {

// The latest name of each thread of one machine. The kernel's limits on ids and names bound its size.
class TaskNames {
public:
    void set(int32_t pid, std::string_view name) {
        if (pid <= 0 || pid >= pid_limit || name.empty()) return;
        if (pid / block_size >= blocks_.size()) blocks_.resize(pid / block_size + 1);
        auto& block = blocks_[pid / block_size];
        if (!block) block = std::make_unique<Block>();
        Name& slot = (*block)[pid % block_size];
        slot = {};
        name.copy(slot.data(), slot.size());
    }

    // Empty if the thread has no known name.
    [[nodiscard]] std::string_view find(int32_t pid) const {
        if (pid == 0) return "<idle>";
        if (pid < 0 || pid / block_size >= blocks_.size() || !blocks_[pid / block_size]) return {};
        const Name& slot = (*blocks_[pid / block_size])[pid % block_size];
        return {slot.data(), ::strnlen(slot.data(), slot.size())};
    }

    [[nodiscard]] std::string_view operator[](int32_t pid) const {
        const std::string_view name = find(pid);
        return name.empty() ? "<...>" : name;
    }

private:
    static constexpr int32_t pid_limit = 1 << 22;
    static constexpr size_t block_size = 256;
    using Name = std::array<char, 16>;
    using Block = std::array<Name, block_size>;

    std::vector<std::unique_ptr<Block>> blocks_;
};

}  // namespace vtrace
