#pragma once

#include <vector>

#include "common/base/file.h"

namespace vtrace::merge {

// The directory of a session in the making. Unless it is kept, all that was put there is removed again.
class Draft {
public:
    // The directory must be new or empty, so no input can be overwritten.
    explicit Draft(fs::path directory);
    ~Draft();
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    Fd create(const std::string& name);
    // A file that is gone when it is closed.
    Fd create_scratch();
    void keep() { made_.clear(); }

private:
    fs::path directory_;
    std::vector<fs::path> made_;
};

// A path that opens the same file again.
inline fs::path path_of(const Fd& fd) { return "/proc/self/fd/" + std::to_string(fd.get()); }

}  // namespace vtrace::merge
