#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/base/error.h"
#include "common/base/file.h"

namespace vtrace {

// The message of the Error that `action` throws, or nothing.
std::string complaint_of(auto action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return {};
}

// In memory, where making a file durable costs nothing.
class ScratchDirectory {
public:
    ScratchDirectory() {
        std::string name = "/dev/shm/vtrace-test-XXXXXX";
        if (::mkdtemp(name.data()) == nullptr) throw_errno("create a directory");
        path = name;
    }
    ScratchDirectory(const ScratchDirectory&) = delete;
    ScratchDirectory& operator=(const ScratchDirectory&) = delete;
    ~ScratchDirectory() { fs::remove_all(path); }

    void put(const fs::path& name, std::string_view content) const {
        fs::create_directories((path / name).parent_path());
        replace_file(path / name, content);
    }

    fs::path path;
};

}  // namespace vtrace
