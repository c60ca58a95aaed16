// The latest name of each pid, for the most recently named ones.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace vtrace::daemon {

class TaskTable {
public:
    static constexpr size_t capacity = 1 << 17;

    // Lines of "pid name". Others are dropped, since stock readers would stop at them.
    void add_lines(std::string_view text);

    // Oldest first, some lines at a time.
    void emit_lines(const std::function<void(std::string_view)>& emit);

private:
    struct Task {
        int32_t pid;
        std::array<char, 16> name;
    };

    void drop_superseded();

    std::vector<Task> tasks_;
};

}  // namespace vtrace::daemon
