// Stands in for libFuzzer: gives a target each file that is named, or that lies in a named directory.
#include <vector>

#include "common/base/error.h"
#include "common/base/file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {
    namespace fs = vtrace::fs;
    std::vector<fs::path> inputs;
    for (const fs::path path : std::vector(argv + 1, argv + argc)) {
        if (fs::is_directory(path)) {
            inputs.insert(inputs.end(), fs::directory_iterator{path}, {});
        } else {
            inputs.push_back(path);
        }
    }
    for (const fs::path& input : inputs) {
        vtrace::print_error("replay", input.string());
        // A buffer of the exact size, so that a sanitizer sees a read past its end.
        const std::string text = vtrace::read_file(input);
        const std::vector<uint8_t> bytes(text.begin(), text.end());
        LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    }
    return inputs.empty() ? 1 : 0;
}
