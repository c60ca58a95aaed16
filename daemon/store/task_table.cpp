#include "daemon/store/task_table.h"

#include <algorithm>
#include <unordered_set>

#include "common/base/text.h"

namespace vtrace::daemon {

void TaskTable::add_lines(std::string_view text) {
    for (const std::string_view line : split(text, "\n")) {
        const size_t space = std::min(line.find(' '), line.size() - 1);
        Task task{to_number<int32_t>(line.substr(0, space)).value_or(0), {}};
        line.substr(space + 1).copy(task.name.data(), task.name.size() - 1);
        if (task.pid <= 0 ||
            std::string_view{task.name.data()}.find_first_not_of(" \t\r\v\f") == std::string_view::npos)
            continue;
        if (tasks_.size() == 2 * capacity) drop_superseded();
        tasks_.push_back(task);
    }
}

void TaskTable::drop_superseded() {
    std::unordered_set<int32_t> seen;
    auto kept = tasks_.rbegin();
    for (auto task = tasks_.rbegin(); task != tasks_.rend() && seen.size() < capacity; ++task) {
        if (seen.insert(task->pid).second) *kept++ = *task;
    }
    tasks_.erase(tasks_.begin(), kept.base());
}

void TaskTable::emit_lines(const std::function<void(std::string_view)>& emit) {
    drop_superseded();
    std::string lines;
    for (const Task& task : tasks_) {
        lines += std::to_string(task.pid) + " " + task.name.data() + "\n";
        if (lines.size() < 60000 && &task != &tasks_.back()) continue;
        emit(lines);
        lines.clear();
    }
}

}  // namespace vtrace::daemon
