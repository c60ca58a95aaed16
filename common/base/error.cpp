#include "common/base/error.h"

#include <cstdio>
#include <system_error>

#include "common/base/text.h"

namespace vtrace {
namespace {

Errc code_of_errno(int error) {
    if (error == ENOSPC || error == EDQUOT) return Errc::no_space;
    if (error == EACCES || error == EPERM) return Errc::access_denied;
    return Errc::failed;
}

}  // namespace

Error::Error(Errc code, const std::string& cause, const std::string& remedy)
    : std::runtime_error{remedy.empty() ? cause : cause + "\n" + remedy}, code_{code} {}

void throw_errno(std::string_view action, int error) {
    throw Error{code_of_errno(error),
                "Cannot " + std::string{action} + ": " + std::generic_category().message(error) + "."};
}

Errc code_of(const std::exception& error) {
    if (const auto* ours = dynamic_cast<const Error*>(&error)) return ours->code();
    if (const auto* system = dynamic_cast<const std::system_error*>(&error)) {
        return code_of_errno(system->code().value());
    }
    return Errc::failed;
}

void print_error(std::string_view program, std::string_view message) {
    std::string text{program};
    std::string_view lead = ": ";
    for (const std::string_view line : split(message, "\n")) {
        text.append(lead).append(printable(line));
        lead = "\n  ";
    }
    text += '\n';
    std::fputs(text.c_str(), stderr);
}

}  // namespace vtrace
