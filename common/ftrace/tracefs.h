// The only code that speaks to libtracefs.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/base/file.h"

struct tracefs_instance;

namespace vtrace::ftrace {

// Where tracefs is; it is mounted if need be.
const fs::path& tracefs_root();

// Writes a setting into a tracefs file, replacing what it held.
void write_setting(const fs::path& file, std::string_view value);

// A private trace buffer with its own events, filters and clock. Removed with this object.
class Instance {
public:
    // Adopts an instance of this name that could not be removed earlier, as when a script kept its marker file open.
    explicit Instance(const std::string& name);

    [[nodiscard]] bool is_new() const;
    [[nodiscard]] const fs::path& directory() const { return directory_; }

private:
    struct Remove {
        void operator()(tracefs_instance* instance) const;
    };

    fs::path directory_;
    std::unique_ptr<tracefs_instance, Remove> instance_;
};

// Removes what a killed recorder left behind. The kernel refuses for an instance that is in use.
void remove_unused_instances(const std::string& pattern);

}  // namespace vtrace::ftrace
