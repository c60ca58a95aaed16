// The one exception type: what went wrong, and what the user can do about it.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

namespace vtrace {

// One value for each failure that a caller would handle differently.
enum class Errc {
    failed,
    invalid_argument,
    access_denied,
    no_such_guest,
    no_such_session,
    no_such_event,
    guest_not_running,
    guest_busy,
    no_channel,
    no_agent,
    protocol,
    bad_file,
    no_space,
    no_libvirt,
};

class Error : public std::runtime_error {
public:
    // `cause` and `remedy` are whole sentences; what() puts the remedy on a line of its own.
    Error(Errc code, const std::string& cause, const std::string& remedy = {});

    [[nodiscard]] Errc code() const noexcept { return code_; }

private:
    Errc code_;
};

// Throws "Cannot <action>: <strerror>.", for example with the action "open /etc/passwd".
[[noreturn]] void throw_errno(std::string_view action, int error = errno);

// Returns the result of a system call, or throws if it is negative.
template <typename T>
T check(T result, std::string_view action) {
    if (result < 0) throw_errno(action);
    return result;
}

// The code of an Error, or the nearest one for any other exception.
Errc code_of(const std::exception& error);

// Prints "<program>: <message>" on stderr, safely for a terminal.
void print_error(std::string_view program, std::string_view message);

}  // namespace vtrace
