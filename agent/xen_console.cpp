#include "agent/xen_console.h"

#include <termios.h>

#include <array>
#include <map>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/text.h"

namespace vtrace::agent {
namespace {

enum class Question : uint32_t { directory = 1, read = 2 };

// A message is its type, request id, transaction id and length (each u32), then that many bytes.
// The answer is empty where xenstore has no such path.
std::string ask(const Fd& xenstore, Question question, const std::string& path) {
    constexpr size_t header_size = 16;
    const auto type = static_cast<uint32_t>(question);
    write_all(xenstore.get(),
              Encoder{}.put<uint32_t>(type).put<uint64_t>(0).put<uint32_t>(path.size() + 1).bytes + path + '\0');
    std::array<char, header_size + 4096> answer{};
    const size_t size = check(::read(xenstore.get(), answer.data(), answer.size()), "read from xenstore");
    if (size < header_size || load<uint32_t>(answer.data()) != type) return {};
    return {answer.data() + header_size, size - header_size};
}

}  // namespace

std::optional<fs::path> find_xen_console(std::string_view name) {
    // Every hello opens the lanes again. Channels never change, and a busy dom0 answers slowly.
    static std::map<std::string, fs::path, std::less<>> known;
    if (const auto found = known.find(name); found != known.end()) return found->second;

    const Fd xenstore{::open("/dev/xen/xenbus", O_RDWR | O_CLOEXEC)};
    if (!xenstore) return std::nullopt;
    // The kernel numbers the extra consoles in the order of this list, whatever their ids. hvc0 is the guest's own.
    const std::string ids = ask(xenstore, Question::directory, "device/console");
    int number = 0;
    for (const std::string_view id : split(ids, {"\0", 1})) {
        if (id == "0") continue;
        ++number;
        if (ask(xenstore, Question::read, "device/console/" + std::string{id} + "/name") == name)
            return known[std::string{name}] = "/dev/hvc" + std::to_string(number);
    }
    return std::nullopt;
}

void make_raw(const Fd& console) {
    termios settings{};
    check(::tcgetattr(console.get(), &settings), "read a console's settings");
    ::cfmakeraw(&settings);
    check(::tcsetattr(console.get(), TCSANOW, &settings), "make a console raw");
}

}  // namespace vtrace::agent
