// vtraced, as seen over the system bus.
#pragma once

#include <map>

#include "client/invocation.h"
#include "client/password_agent.h"
#include "client/properties.h"
#include "common/base/error.h"
#include "common/base/process.h"
#include "common/base/sdbus.h"

namespace vtrace::client {

using Path = sdbus::ObjectPath;
using Values = std::map<std::string, sdbus::Variant>;

inline void set_option(Values& options, const std::string& name, const auto& value) {
    options[name] = sdbus::Variant{value};
}

class Daemon {
public:
    static inline const Path root{"/org/vtrace1"};
    static inline const Path monitor{"/org/vtrace1/monitor"};

    // A call whose answer comes during wait().
    class Call {
    public:
        // Nothing until it has come. Throws the call's error.
        [[nodiscard]] std::optional<std::string> answer() const {
            if (error_) throw Error{*error_};
            return answer_;
        }

    private:
        friend class Daemon;
        std::unique_ptr<sdbus::IProxy> proxy_;
        std::optional<std::string> answer_;
        std::optional<Error> error_;
    };

    explicit Daemon(const Invocation& call);

    // `method` is as in "Manager.StartSession".
    template <typename Result = void, typename... Arguments>
    Result call(const Path& object, const std::string& method, const Arguments&... arguments) {
        const auto proxy = sdbus::createProxy(*connection_, dbus::ServiceName{"org.vtrace1"}, object);
        const size_t dot = method.rfind('.');
        const dbus::InterfaceName interface{(method.starts_with("org.") ? "" : "org.vtrace1.") + method.substr(0, dot)};
        auto reply = send(*proxy, [&] {
            auto message = proxy->createMethodCall(interface, dbus::MethodName{method.substr(dot + 1)});
            static_cast<void>((message << ... << arguments));
            return message;
        });
        if constexpr (std::is_same_v<Result, sdbus::MethodReply>) {
            return reply;
        } else if constexpr (!std::is_void_v<Result>) {
            Result result;
            reply >> result;
            return result;
        }
    }

    // It cannot ask for a password.
    std::unique_ptr<Call> begin_call(const Path& object, const std::string& method, uint64_t argument);

    Path guest(const std::string& name) { return call<Path>(root, "Manager.GetGuest", name); }
    // By id, by guest, or by the directory that `stop` prints.
    Path session(const std::string& name);

    Properties properties(const Path& object, const std::string& interface);
    // All objects of one interface, "Guest" or "Session".
    std::vector<Properties> objects(const std::string& interface);

    // Call before the method that creates or changes a session: one that fails is gone before it could be asked.
    void watch_sessions();
    // The session as last announced. Throws its error if it has failed.
    const Properties& watched(const Path& session);
    // Waits once for news from the daemon, for one of `others` to become readable, or until the deadline.
    void wait(std::initializer_list<int> others = {},
              SteadyClock::time_point deadline = SteadyClock::time_point::max());

private:
    sdbus::MethodReply send(sdbus::IProxy& proxy, const std::function<sdbus::MethodCall()>& make_call);
    [[nodiscard]] Error explain(const sdbus::Error& error) const;
    bool dispatch();

    std::optional<std::string> host_;
    std::unique_ptr<sdbus::IConnection> connection_;
    std::map<Path, Properties> sessions_;
    std::vector<sdbus::Slot> matches_;
    bool daemon_left_ = false;
    bool may_prompt_;
    PasswordAgent password_agent_;
};

// The value of an option that is a duration. Throws UsageError.
uint64_t option_usec(const char* option, const std::string& text);

// The options of StartSession and Enable. Throws UsageError.
Values session_options(const Invocation& call);

}  // namespace vtrace::client
