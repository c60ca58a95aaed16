#include "client/bus.h"

#include <systemd/sd-bus.h>

#include "common/base/text.h"
#include "common/base/units.h"

namespace vtrace::client {
namespace {

using namespace std::chrono_literals;

const std::string start_it = "Start it with 'systemctl start vtraced'; 'journalctl -u vtraced' tells why it stopped.";

// A call may wait for a password, or queue behind another job in libvirt.
constexpr auto longest_call = 5min;

Error unreachable(const std::string& host, const sdbus::Error& error) {
    return {Errc::failed, "Cannot reach the system bus of " + host + " through ssh: " + error.getMessage() + ".",
            "Check that ssh can log in there, and that it has systemd-stdio-bridge."};
}

template <typename Parse>
auto parse_option(const char* option, const std::string& text, Parse parse) {
    try {
        if (const auto value = parse(text); value != decltype(value){}) return value;
    } catch (const Error& error) {
        throw UsageError{std::string{option} + ": " + error.what()};
    }
    throw UsageError{std::string{option} + " cannot be 0.\nLeave it out for the default."};
}

void add_keep_last(Values& options, const std::string& text) {
    const std::string_view value = trim(text);
    const size_t unit_at = value.find_first_not_of("0123456789. ");
    const std::string_view unit = value.substr(std::min(unit_at, value.size()));
    if (unit == "m" || unit.empty()) {
        throw UsageError{"--keep-last: '" + text + "' could be a time or a size.\nWrite it as in 30s, 5min or 500M."};
    }
    const bool is_size = std::string_view{"bBkKgGtT"}.find(unit[0]) != std::string_view::npos || unit == "M" ||
                         ((unit[0] == 'm' || unit[0] == 'M') && (unit.back() == 'b' || unit.back() == 'B'));
    if (is_size) {
        set_option(options, "KeepLastBytes", parse_option("--keep-last", text, parse_size));
    } else {
        set_option(options, "KeepLastUSec", option_usec("--keep-last", text));
    }
}

// An older daemon refuses keys that it does not know, so none is sent without need.
void add_tracers(Values& options, const std::string& prefix, const ftrace::Tracers& tracers) {
    if (!tracers.any()) return;
    set_option(options, prefix + "Tracer", tracers.tracer);
    set_option(options, prefix + "Functions", tracers.functions);
    set_option(options, prefix + "Notrace", tracers.notrace);
    set_option(options, prefix + "FuncStack", tracers.function_stacks);
    set_option(options, prefix + "Stacks", tracers.stacks);
    set_option(options, prefix + "Kprobes", tracers.kprobes);
}

}  // namespace

uint64_t option_usec(const char* option, const std::string& text) {
    return std::chrono::ceil<std::chrono::microseconds>(parse_option(option, text, parse_duration)).count();
}

Values session_options(const Invocation& call) {
    Values options;
    set_option(options, "Events", call.events);
    set_option(options, "HostEvents", call.host_events);
    set_option(options, "Filter", call.filter);
    set_option(options, "Packets", call.packets);
    set_option(options, "NoHost", call.no_host);
    set_option(options, "NoAgent", call.no_agent);
    add_tracers(options, "", call.tracers);
    add_tracers(options, "Host", call.host_tracers);
    if (call.all) set_option(options, "All", true);
    if (call.require_agent) set_option(options, "RequireAgent", true);
    if (!call.duration.empty()) set_option(options, "DurationUSec", option_usec("--duration", call.duration));
    if (!call.max_size.empty()) set_option(options, "MaxBytes", parse_option("--max-size", call.max_size, parse_size));
    if (!call.buffer_size.empty())
        set_option(options, "BufferBytes", parse_option("--buffer-size", call.buffer_size, parse_size));
    if (!call.keep_last.empty()) add_keep_last(options, call.keep_last);
    return options;
}

// polkit on another host cannot ask for a password here.
Daemon::Daemon(const Invocation& call) : host_{call.host}, may_prompt_{!call.no_ask_password && !host_} {
    if (host_ && (host_->empty() || host_->starts_with('-') || host_->find(' ') != std::string::npos))
        throw UsageError{"--host: '" + *host_ + "' is not a host.\nWrite it as in kvm7, root@kvm7 or root@kvm7:2222."};
    try {
        connection_ = host_ ? sdbus::createRemoteSystemBusConnection(*host_) : sdbus::createSystemBusConnection();
    } catch (const sdbus::Error& error) {
        if (host_) throw unreachable(*host_, error);
        throw Error{Errc::failed,
                    "Cannot reach vtraced, because the system bus is not available: " + error.getMessage() + ".",
                    "Start D-Bus, and then vtraced with 'systemctl start vtraced'."};
    }
}

Error Daemon::explain(const sdbus::Error& error) const {
    const std::string& name = error.getName();
    const std::string_view last = std::string_view{name}.substr(name.rfind('.') + 1);
    if (host_ && (last == "Disconnected" || name.starts_with("System.Error."))) return unreachable(*host_, error);
    if (last == "ServiceUnknown" || last == "NameHasNoOwner" || name.find(".Spawn.") != std::string::npos ||
        name.starts_with("org.freedesktop.systemd1")) {
        return {Errc::failed, "vtraced is not running" + (host_ ? " on " + *host_ : "") + ".", start_it};
    }
    if (last == "NoReply" || last == "TimedOut")
        return {Errc::failed, "vtraced did not answer: " + error.getMessage(), start_it};
    if (last == "UnknownObject")
        return {Errc::no_such_session, "That guest or session has just gone.", "See 'vtracectl status'."};
    return {last == "NoSuchGuest" || last == "NoLibvirt" ? Errc::no_such_guest
            : last == "NoSuchSession"                    ? Errc::no_such_session
                                                         : Errc::failed,
            error.getMessage()};
}

sdbus::MethodReply Daemon::send(sdbus::IProxy& proxy, const std::function<sdbus::MethodCall()>& make_call) {
    try {
        const sdbus::MethodCall message = make_call();
        sd_bus_message_set_allow_interactive_authorization(dbus::raw_message(message), may_prompt_ ? 1 : 0);
        return proxy.callMethod(message, longest_call);
    } catch (const sdbus::Error& error) {
        const std::string& name = error.getName();
        if (name.ends_with(".AccessDenied") && may_prompt_ && password_agent_.start()) return send(proxy, make_call);
        throw explain(error);
    }
}

std::unique_ptr<Daemon::Call> Daemon::begin_call(const Path& object, const std::string& method, uint64_t argument) {
    auto call = std::make_unique<Call>();
    call->proxy_ = sdbus::createProxy(*connection_, dbus::ServiceName{"org.vtrace1"}, object);
    const size_t dot = method.find('.');
    const std::string interface = "org.vtrace1." + method.substr(0, dot);
    const std::string member = method.substr(dot + 1);
    call->proxy_->callMethodAsync(member)
        .onInterface(interface)
        .withTimeout(longest_call)
        .withArguments(argument)
        .uponReplyInvoke([this, self = call.get()](dbus::CallError error, const std::string& answer) {
            self->answer_ = answer;
            if (error) self->error_ = explain(*error);
        });
    return call;
}

Path Daemon::session(const std::string& name) {
    const auto parts = split(name, "/");
    return call<Path>(root, "Manager.GetSession", parts.empty() ? name : std::string{parts.back()});
}

Properties Daemon::properties(const Path& object, const std::string& interface) {
    return read_properties(
        call<sdbus::MethodReply>(object, "org.freedesktop.DBus.Properties.GetAll", "org.vtrace1." + interface));
}

std::vector<Properties> Daemon::objects(const std::string& interface) {
    return read_objects(call<sdbus::MethodReply>(root, "org.freedesktop.DBus.ObjectManager.GetManagedObjects"),
                        "org.vtrace1." + interface);
}

void Daemon::watch_sessions() {
    matches_.push_back(dbus::add_match(
        *connection_,
        "type='signal',sender='org.vtrace1',member='PropertiesChanged',path_namespace='/org/vtrace1/session'",
        [this](auto&& message) {
            std::string interface;
            message >> interface;
            sessions_[Path{message.getPath()}].values.update(read_properties(message).values);
        }));
    matches_.push_back(dbus::add_match(
        *connection_, "type='signal',sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='org.vtrace1'",
        [this](auto&& message) {
            std::string name;
            std::string old_owner;
            message >> name >> old_owner;
            daemon_left_ |= !old_owner.empty();
        }));
}

bool Daemon::dispatch() {
    bool any = false;
    try {
        while (dbus::process_one(*connection_)) any = true;
    } catch (const sdbus::Error& error) {
        throw explain(error);
    }
    return any;
}

const Properties& Daemon::watched(const Path& session) {
    Properties& known = sessions_[session];
    if (!known.values.contains("Id")) {
        try {
            // Signals that were sent before this answer are older than it.
            Properties current = properties(session, "Session");
            const std::string state = current.get("State");
            dispatch();
            if (state != "complete") current.values.update(known.values);
            known = std::move(current);
        } catch (const Error&) {
            dispatch();
            if (known.get("State") != "failed") throw;
        }
    }
    if (const std::string state = known.get("State"); state == "failed" || state == "unsealed")
        throw Error{Errc::failed, known.get("ErrorMessage")};
    return known;
}

void Daemon::wait(std::initializer_list<int> others, SteadyClock::time_point deadline) {
    if (dispatch()) return;
    if (daemon_left_) {
        throw Error{Errc::failed, "vtraced has exited. It seals what was recorded when it starts again.", start_it};
    }
    const auto bus = connection_->getEventLoopPollData();
    std::vector fds{pollfd{bus.fd, bus.events, 0}};
    for (const int other : others) fds.push_back({other, POLLIN, 0});
    poll_until(fds, deadline);
    dispatch();
}

}  // namespace vtrace::client
