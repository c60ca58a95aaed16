// A whole file, mapped for reading. It outlives the descriptor.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <string_view>

#include "common/base/error.h"

namespace vtrace {

class MappedFile {
public:
    MappedFile() = default;
    explicit MappedFile(int fd) : size_(check(::lseek(fd, 0, SEEK_END), "map a file")) {
        if (size_ == 0) return;
        void* start = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fd, 0);
        if (start == MAP_FAILED) throw_errno("map a file");
        start_ = {start, [size = size_](void* mapped) { ::munmap(mapped, size); }};
    }

    [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(start_.get()), size_}; }

private:
    size_t size_ = 0;
    std::shared_ptr<void> start_;
};

}  // namespace vtrace
