#include "common/ftrace/tracer_setup.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "common/base/error.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/format/ring_stats.h"
#include "common/ftrace/event_pattern.h"
#include "common/ftrace/metadata.h"
#include "common/ftrace/packet_probes.h"
#include "common/ftrace/stack_limits.h"
#include "common/ftrace/tracefs.h"

namespace vtrace::ftrace {
namespace {

using namespace std::chrono_literals;

// Room for a subsystem or a module, of the 50,000 or so in a kernel. A graph has two events for each call.
constexpr size_t most_functions = 4000;
constexpr size_t most_graph_functions = 2000;
constexpr auto trial_length = 50ms;

[[noreturn]] void refuse(const std::string& cause, const std::string& remedy) {
    throw Error{Errc::invalid_argument, cause, remedy};
}

bool has(const auto& list, std::string_view item) { return std::ranges::find(list, item) != list.end(); }

bool reads(const fs::path& file, std::string_view value) { return trim(try_read_file(file).value_or("")) == value; }

std::string kernel_release() { return std::string{trim(read_file("/proc/sys/kernel/osrelease"))}; }

// The kernel takes the name of any module without complaint, and waits for it.
void require_module(std::string_view module) {
    if (module.empty() || fs::exists(fs::path{"/sys/module"} / module / "initstate")) return;
    refuse(fmt::format("No module '{}' is loaded.", module), "Name one as lsmod does, or load it first.");
}

// Analyses find their events by name.
void require_unused_name(std::string_view name, std::string_view available) {
    const bool taken = std::ranges::any_of(split(available, "\n"), [name](std::string_view event) {
        return !event.starts_with(probe_group_prefix) && event.substr(event.find(':') + 1) == name;
    });
    if (taken || name == transmit_probe || name == receive_probe ||
        fs::exists(tracefs_root() / "events/ftrace" / name)) {
        refuse(fmt::format("There is an event called {} already.", name), "Give the kprobe another name.");
    }
}

uint64_t events_on_busiest_cpu(const fs::path& instance) {
    uint64_t most = 0;
    for (const auto& cpu : fs::directory_iterator{instance / "per_cpu"}) {
        const RingStats stats = RingStats{}.add(try_read_file(cpu.path() / "stats").value_or(""));
        most = std::max(most, stats.recorded + stats.overwritten);
    }
    return most;
}

}  // namespace

std::vector<std::string> TracerSetup::define_kprobes(DynamicProbes& probes) {
    if (tracers_.kprobes.empty()) return {};
    if (!fs::exists(tracefs_root() / "kprobe_events")) {
        refuse("The kernel has no kprobe events.",
               fmt::format("Drop {}kprobe, or boot a kernel with CONFIG_KPROBE_EVENTS.", options_));
    }
    const std::string available = available_events();
    std::vector<std::string> events;
    for (const std::string& definition : tracers_.kprobes) {
        const Kprobe probe = parse_kprobe(definition, options_);
        require_module(probe.module);
        require_unused_name(probe.name, available);
        try {
            events.push_back(probes.define(probe.kind, probe.name, probe.target_and_arguments));
        } catch (const Error& error) {
            refuse(fmt::format("The kernel rejects the kprobe '{}': {}.", definition, error.what()),
                   fmt::format("Correct {}kprobe; most functions in /proc/kallsyms can be probed.", options_));
        }
        if (is_hot_function(probe.function)) hot_kprobes_.push_back(events.back());
    }
    return events;
}

void TracerSetup::choose_stacks(const std::vector<std::string>& recorded) {
    for (const std::string& pattern : tracers_.stacks) {
        const auto matches = [&](const std::string& event) { return event_matches(pattern, event); };
        if (std::ranges::none_of(recorded, matches))
            throw Error{Errc::no_such_event, fmt::format("No event that can have a stack matches '{}'.", pattern)};
        for (const std::string& event : recorded) {
            if (matches(event) && !has(stack_events_, event)) stack_events_.push_back(event);
        }
    }
    if (const std::string release = kernel_release(); !stack_events_.empty() && !keeps_stacks_in_instance(release)) {
        refuse(fmt::format("Linux {} may write the stacks of events into the top-level trace buffer, which vtrace "
                           "leaves alone.",
                           release),
               fmt::format("Use Linux 5.17 or later, or {0}tracer function with {0}func-stack.", options_));
    }
}

void TracerSetup::install(const fs::path& instance, const std::string& filter,
                          const std::vector<std::string>& filtered) {
    instance_ = instance;
    if (!tracers_.tracer.empty()) {
        require_tracer();
        choose_functions();
    }
    if (!stack_events_.empty() || !stack_functions_.empty()) {
        check_stack_sources(filtered);
        check_stack_rate();
    }

    const auto add_stack = [&](const std::string& source, const fs::path& file, const std::string& command) {
        if (const std::error_code error = append_command(instance_ / file, command)) {
            refuse(fmt::format("The kernel takes no stacks at {}: {}.", source, error.message()),
                   "Record without them, or boot a kernel with CONFIG_STACKTRACE.");
        }
    };
    // A trigger also fires for the events that their filter drops.
    for (const std::string& event : stack_events_)
        add_stack(event, event_directory(event) / "trigger",
                  has(filtered, event) ? "stacktrace if " + filter : "stacktrace");
    // Ahead of the tracer: the kernel calls the latest first, and a stack follows its event.
    for (const std::string& function : stack_functions_)
        add_stack(function, "set_ftrace_filter", function + ":stacktrace");
    if (!tracers_.tracer.empty()) set_tracer(tracers_.tracer);
}

std::vector<std::string> TracerSetup::formats() const {
    std::vector<std::string> formats;
    if (tracers_.tracer == "function") formats = {"ftrace:function"};
    if (tracers_.tracer == "function_graph") formats = {"ftrace:funcgraph_entry", "ftrace:funcgraph_exit"};
    if (!stack_events_.empty() || !stack_functions_.empty()) formats.emplace_back("ftrace:kernel_stack");
    return formats;
}

void TracerSetup::require_tracer() const {
    const auto offers = [this](const fs::path& directory) {
        const std::string names = try_read_file(directory / "available_tracers").value_or("");
        return has(split(names, " \n"), tracers_.tracer);
    };
    if (!offers(instance_) && offers(tracefs_root())) {
        refuse(fmt::format("Linux {} has {} only in its top-level trace buffer, which vtrace leaves alone.",
                           kernel_release(), tracers_.tracer),
               fmt::format("Use Linux 6.11 or later, or {}tracer function.", options_));
    }
    // Without the filter, a tracer would take every function.
    const Fd filter{::open((instance_ / "set_ftrace_filter").c_str(), O_RDONLY | O_CLOEXEC)};
    if (const int error = errno; !filter && error != ENOENT) {
        refuse(fmt::format("The kernel forbids tracing its functions: {}.", std::generic_category().message(error)),
               fmt::format("Drop {}tracer. Lockdown and security modules can forbid it, also to root.", options_));
    }
    if (!filter || !offers(instance_)) {
        refuse(fmt::format("The kernel has no tracer {} with filters.", tracers_.tracer),
               fmt::format("Drop {}tracer, or boot a kernel with CONFIG_DYNAMIC_FTRACE and that tracer.", options_));
    }
    if (reads("/proc/sys/kernel/ftrace_enabled", "0"))
        refuse("Function tracing is turned off in the kernel.", "Run 'sysctl kernel.ftrace_enabled=1' there.");
    // On most kernels this option is one for all instances.
    if (tracers_.tracer == "function" && reads(instance_ / "options/func_stack_trace", "1")) {
        refuse("Another tracer has left the option func_stack_trace on, which would take a stack at every call.",
               "Write 0 to /sys/kernel/tracing/options/func_stack_trace there.");
    }
}

void TracerSetup::write_pattern(const std::string& pattern, bool adds) const {
    require_module(module_of_pattern(pattern));
    const std::string command = fmt::format("{}{}{}", adds ? "" : "!", pattern.starts_with(':') ? "*" : "", pattern);
    const std::error_code error = append_command(instance_ / "set_ftrace_filter", command);
    if (!error) return;
    refuse(error == std::errc::invalid_argument
               ? fmt::format("No function that can be traced matches '{}'.", pattern)
               : fmt::format("The kernel does not take the functions '{}': {}.", pattern, error.message()),
           fmt::format("Choose {}{} from /sys/kernel/tracing/available_filter_functions there.", options_,
                       adds ? "functions" : "notrace"));
}

// The kernel's own reading of the patterns is counted. No code is patched until there is a tracer.
void TracerSetup::choose_functions() {
    const fs::path file = instance_ / "set_ftrace_filter";
    write_setting(file, "");
    for (const std::string& pattern : tracers_.functions) write_pattern(pattern, true);
    for (const std::string& pattern : tracers_.notrace) write_pattern(pattern, false);

    size_t count = 0;
    std::string first_lines;
    read_pieces(open_file(file, O_RDONLY).get(), [&](std::string_view piece) {
        count += std::ranges::count(piece, '\n');
        if (first_lines.empty()) first_lines = piece;
    });
    // An empty filter reads as "#### all functions enabled ####", and means that.
    if (count == 0 || first_lines.starts_with('#')) {
        refuse(fmt::format("{0}notrace leaves none of {0}functions.", options_), "Leave out fewer.");
    }
    const size_t most = tracers_.function_stacks        ? most_stack_sources
                        : tracers_.tracer == "function" ? most_functions
                                                        : most_graph_functions;
    if (count > most) {
        refuse(fmt::format("{} functions match, and {} over {} would slow the machine down too much.", count,
                           tracers_.function_stacks ? "stacks at" : tracers_.tracer + " on", most),
               fmt::format("Narrow {0}functions, or leave some out with {0}notrace.", options_));
    }
    if (!tracers_.function_stacks) return;
    for (const std::string_view line : split(first_lines, "\n")) {
        const std::string_view name = line.substr(0, line.find(' '));
        if (!has(stack_functions_, name)) stack_functions_.emplace_back(name);
    }
}

void TracerSetup::check_stack_sources(const std::vector<std::string>& filtered) const {
    if (stack_events_.size() > most_stack_sources) {
        refuse(fmt::format("{} events match {}stacks, and the limit is {}.", stack_events_.size(), options_,
                           most_stack_sources),
               "Name single events, such as sched_switch.");
    }
    for (const std::string& event : stack_events_) {
        if (has(filtered, event) || !(is_hot_event(event) || has(hot_kprobes_, event))) continue;
        refuse(fmt::format("{} occurs so often that a stack for each would cripple a busy machine.", event),
               fmt::format("Take it out of {}stacks{}.", options_,
                           options_ == guest_options ? ", or narrow it with --filter" : ""));
    }
    for (const std::string& function : stack_functions_) {
        if (!is_hot_function(function)) continue;
        refuse(fmt::format("{} is called so often that a stack for each call would cripple a busy machine.", function),
               fmt::format("Leave it out with {0}notrace, or drop {0}func-stack.", options_));
    }
}

// Records, for a moment and without stacks, what is to have them.
void TracerSetup::check_stack_rate() const {
    const auto set_sources = [this](bool on) {
        for (const std::string& event : stack_events_)
            write_setting(instance_ / event_directory(event) / "enable", on ? "1" : "0");
        if (!stack_functions_.empty()) set_tracer(on ? tracers_.tracer : "nop");
    };
    const auto empty_rings = [this] { write_setting(instance_ / "trace", ""); };
    set_sources(true);
    empty_rings();
    const auto began = SteadyClock::now();
    write_setting(instance_ / "tracing_on", "1");
    std::this_thread::sleep_for(trial_length);
    write_setting(instance_ / "tracing_on", "0");
    const uint64_t microseconds = (SteadyClock::now() - began) / 1us;
    const uint64_t rate = events_on_busiest_cpu(instance_) * 1'000'000 / microseconds;
    set_sources(false);
    empty_rings();
    if (rate <= most_stacks_per_second) return;
    refuse(fmt::format("One CPU would now take {} stacks a second, and over {} would cripple it.", rate,
                       most_stacks_per_second),
           "Ask for the stacks of something rarer.");
}

void TracerSetup::set_tracer(std::string_view name) const {
    try {
        write_setting(instance_ / "current_tracer", name);
    } catch (const Error& error) {
        refuse(fmt::format("The kernel does not start the tracer. {}", error.what()),
               "End whatever else reads this instance, and see the kernel's log.");
    }
}

}  // namespace vtrace::ftrace
