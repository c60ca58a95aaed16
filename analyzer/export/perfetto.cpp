// Perfetto's protobuf trace. All times are the host's, so no clock is named: Perfetto then leaves them as they are.
#include <fmt/core.h>
#include <fmt/ranges.h>

#include "analyzer/export/exporter.h"
#include "analyzer/export/output_file.h"
#include "analyzer/export/proto_buffer.h"
#include "common/base/error.h"
#include "common/base/text.h"

namespace vtrace {
namespace {

using Message = protozero::basic_pbf_writer<ProtoBuffer>;

// Field numbers, by message.
namespace trace_packet {
enum { ftrace_events = 1, process_tree = 2, timestamp = 8, sequence_id = 10, track_event = 11, sequence_flags = 13 };
enum { system_info = 45, track_descriptor = 60, machine_id = 98 };
}  // namespace trace_packet
namespace bundle {
enum { cpu = 1, event = 2, lost_events = 3 };
}
namespace ftrace_event {
enum { timestamp = 1, pid = 2, print = 3, generic = 327 };
}
namespace generic {
enum { name = 1, field = 2, text = 3, signed_value = 4, unsigned_value = 5 };
}
namespace track_descriptor {
enum { uuid = 1, name = 2, parent = 5, counter = 8 };
}  // namespace track_descriptor
namespace track_event {
enum { annotation = 4, type = 9, track = 11, name = 23, value = 44, flow = 47, flow_end = 48 };
enum { annotation_number = 4, annotation_text = 6, annotation_name = 10 };
enum Type { begin = 1, end = 2, instant = 3, counter = 4 };
}  // namespace track_event
namespace system_info {
enum { utsname = 1, machine_name = 17 };
enum { sysname = 1, release = 3, architecture = 4 };
}  // namespace system_info
namespace process_tree {
enum { process = 1, thread = 2 };
enum { id = 1, parent_id = 2, command_line = 3, process_id = 3 };
}  // namespace process_tree

// Events that Perfetto draws have a message of their own, whose fields are numbered from 1. "-" skips a number.
struct Typed {
    std::string_view event;
    uint32_t message;
    std::string_view fields;
};
constexpr std::string_view wake_fields = "comm pid prio - target_cpu";
constexpr std::array typed_events{
    Typed{"print", ftrace_event::print, "ip buf"},
    Typed{"sched_switch", 4, "prev_comm prev_pid prev_prio prev_state next_comm next_pid next_prio"},
    Typed{"cpu_idle", 13, "state cpu_id"},
    Typed{"sched_wakeup", 17, wake_fields},
    Typed{"sched_waking", 20, wake_fields},
    Typed{"softirq_entry", 24, "vec"},
    Typed{"softirq_exit", 25, "vec"},
    Typed{"softirq_raise", 26, "vec"},
    Typed{"irq_handler_entry", 36, "irq name"},
    Typed{"irq_handler_exit", 37, "irq ret"},
    Typed{"sched_wakeup_new", 114, wake_fields},
};

constexpr uint32_t cpu_limit = 1024;
constexpr size_t bundle_size = 1 << 14;
constexpr size_t write_size = 1 << 19;
constexpr size_t cause_steps = 128;

void add_bytes(Message& message, uint32_t field, std::string_view bytes) {
    message.add_bytes(field, bytes.data(), bytes.size());
}

void add_text(Message& message, uint32_t field, std::string_view text) {
    if (std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; })) {
        add_bytes(message, field, text);
    } else {
        add_bytes(message, field, valid_utf8(text));
    }
}

// An argument of a slice, which SQL knows as 'debug.NAME'. Empty text is left out.
void annotate(Message& event, std::string_view name, std::string_view text) {
    if (text.empty()) return;
    Message annotation{event, track_event::annotation};
    add_text(annotation, track_event::annotation_text, text);
    add_text(annotation, track_event::annotation_name, name);
}

void annotate(Message& event, std::string_view name, int64_t number) {
    Message annotation{event, track_event::annotation};
    annotation.add_int64(track_event::annotation_number, number);
    add_text(annotation, track_event::annotation_name, name);
}

[[gnu::noinline]] std::string elements_text(const Field& field, const Event& event) {
    return fmt::format("{:x}", fmt::join(field.elements(event.data), " "));
}

// Perfetto draws markers such as "B|123|name", and counts any other as an error.
bool is_atrace(std::string_view marker) { return marker.size() > 1 && marker[1] == '|'; }

class PerfettoExporter : public Exporter, private TrackSink {
public:
    PerfettoExporter(const Session& session, const fs::path& file)
        : session_{session}, main_machine_{session.scheduler().value_or(0)}, output_{file} {
        describe_machines();
    }

    TrackSink* tracks() override { return this; }

    [[gnu::flatten]] void add_event(const Event& event) override {
        Source& source = sources_[event.machine];
        if (event.cpu >= source.bundles.size()) add_cpu(source, event.cpu);
        ProtoBuffer& bytes = source.bundles[event.cpu];
        if (is_loss(event) || bytes.size >= bundle_size) flush_bundle(event.machine, event.cpu);
        if (is_loss(event)) {
            add_loss(event, bytes);
            return;
        }

        Message events{bytes};
        Message out{events, bundle::event};
        out.add_uint64(ftrace_event::timestamp, event.time);
        out.add_uint32(ftrace_event::pid, event.pid);
        const Layout& layout = source.layouts[event.type->index];
        const bool typed = layout.message == ftrace_event::print ? is_atrace(event.text(*layout.fields.back()))
                                                                 : layout.message != ftrace_event::generic;
        Message payload{out, typed ? layout.message : uint32_t{ftrace_event::generic}};
        if (typed) {
            add_typed(payload, layout, event);
        } else {
            add_generic(payload, layout, event);
        }
    }

    void finish(const Report& report) override {
        for (uint32_t index = 0; index < sources_.size(); ++index) {
            for (uint32_t cpu = 0; cpu < sources_[index].bundles.size(); ++cpu) flush_bundle(index, cpu);
        }
        const Interval shown = report.coverage.recorded().within(report.coverage.window);
        for (int number = 1; const std::string& warning : report.results.warnings) {
            slice(track(fmt::format("warning {}", number++), "Warnings"), warning, shown.begin, shown.end);
        }
        for (int number = 1; const Cause& cause : report.results.diagnosis.causes) {
            add_cause(fmt::format("cause {}", number++), cause, shown);
        }
        write_out();
        output_.commit();
    }

private:
    struct Layout {
        uint32_t message = ftrace_event::generic;
        std::vector<const Field*> fields;
        std::vector<std::string> names;  // for a generic event: its own, and then its fields', in valid UTF-8
    };
    struct Source {
        std::vector<Layout> layouts;       // by event type
        std::vector<ProtoBuffer> bundles;  // by CPU: fields of the next bundle
    };

    static constexpr TrackId dropped_track = 0;

    [[gnu::noinline]] static void add_cpu(Source& source, uint32_t cpu) {
        if (cpu >= cpu_limit)
            throw Error{Errc::failed, fmt::format("Perfetto cannot show CPU {}.", cpu), "Export as ctf or html."};
        source.bundles.resize(cpu + 1);
    }

    // Perfetto draws who ran on each CPU by itself, from the scheduler's events.
    [[nodiscard]] bool draws(Track::Kind kind) const override {
        return kind != Track::Kind::cpu_holders && kind != Track::Kind::guest_tasks;
    }

    // Flows do not cross Perfetto's machines, so a guest's tracks are on the main one too.
    TrackId add_track(Track added) override {
        if (!draws(added.kind)) return dropped_track;
        const bool counter = added.kind == Track::Kind::counter;
        // Not every version of Perfetto shows a counter's own unit.
        const std::string unit = counter ? " (" + added.unit + ")" : "";
        return track(added.machine + " " + added.name + unit, added.machine + " " + added.topic, counter);
    }

    [[gnu::flatten]] void add_slice(TrackId uuid, const Slice& added) override {
        if (uuid == dropped_track) return;
        slice(uuid, added.name, added.when, [&](Message& out) {
            if (added.number != no_task)
                annotate(out, added.style == Slice::Style::state ? "cpu" : "pid", added.number);
            annotate(out, "owner", added.owner);
            annotate(out, "detail", added.detail);
        });
    }

    void add_value(TrackId uuid, Interval when, double value) override {
        mark(uuid, track_event::counter, when.begin, [&](Message& out) { out.add_double(track_event::value, value); });
    }

    void add_flow(std::span<const FlowStep> steps, const FlowSubject& subject) override {
        ++flows_;
        for (const FlowStep& step : steps) {
            mark(step.track, track_event::instant, step.time, [&](Message& out) {
                add_text(out, track_event::name, step.name);
                if (steps.size() > 1)
                    out.add_fixed64(&step == &steps.back() ? track_event::flow_end : track_event::flow, flows_);
                annotate(out, subject.kind, subject.description);
            });
        }
    }

    // A slice at its longest stall, and a counter of what it cost when.
    void add_cause(const std::string& name, const Cause& cause, Interval shown) {
        slice(track(name, "Causes"), cause.summary, cause.worst.length() > 0 ? cause.worst : shown, [&](Message& out) {
            annotate(out, "guest", cause.guest);
            annotate(out, "cause", name_of(cause.id));
            if (cause.culprit) annotate(out, "culprit", cause.culprit->name);
            annotate(out, "lost_ns", cause.lost);
            annotate(out, "evidence", fmt::to_string(fmt::join(cause.evidence, " ")));
            annotate(out, "remedy", cause.remedy);
        });
        const Time step = shown.length() / static_cast<Time>(cause_steps);
        if (step <= 0) return;
        const uint64_t cost =
            track(fmt::format("{}: {} lost to {} (%)", name, cause.guest, name_of(cause.id)), "Causes", true);
        Time time = shown.begin;
        for (const double ns : cause.when.over(shown, cause_steps)) {
            add_value(cost, {time, time + step}, 100 * ns / static_cast<double>(step));
            time += step;
        }
        add_value(cost, {shown.end, shown.end}, 0);
    }

    void write_packet(uint32_t from, auto fill) {
        {
            Message file{unwritten_};
            Message packet{file, 1};
            packet.add_uint32(trace_packet::sequence_id, from + 1);
            if (from != main_machine_) packet.add_uint32(trace_packet::machine_id, from + 1);
            fill(packet);
        }
        if (unwritten_.size >= write_size) write_out();
    }

    // The disk works meanwhile, so that little is left to wait for at the end.
    [[gnu::noinline]] void write_out() {
        write_all(output_.fd(), unwritten_.bytes());
        unwritten_.size = 0;
        ::sync_file_range(output_.fd(), 0, 0, SYNC_FILE_RANGE_WRITE);
    }

    void describe_machines() {
        sources_.resize(session_.machines.size());
        write_packet(main_machine_, [](Message& packet) { packet.add_uint32(trace_packet::sequence_flags, 1); });
        for (uint32_t index = 0; index < sources_.size(); ++index) {
            if (!session_.machines[index].trace) continue;
            for (const EventType* type : session_.machines[index].trace->types())
                sources_[index].layouts.push_back(layout_of(*type));
            write_packet(index, [&](Message& packet) { add_system_info(packet, index); });
            if (role_of(session_.machines[index]) != Role::host) continue;
            for (const Machine& guest : session_.machines) {
                if (guest.pid > 0) write_packet(index, [&](Message& packet) { add_qemu_process(packet, guest); });
            }
        }
    }

    static Layout layout_of(const EventType& type) {
        const auto typed = std::ranges::find(typed_events, type.name, &Typed::event);
        Layout layout{.names = {valid_utf8(type.name)}};
        for (const Field& field : type.fields) layout.names.push_back(valid_utf8(field.name));
        if (typed == typed_events.end()) return layout;
        layout.message = typed->message;
        for (const std::string_view name : split(typed->fields, " ")) layout.fields.push_back(&type.field(name));
        return layout;
    }

    // The kernel's release tells Perfetto how to read prev_state.
    void add_system_info(Message& packet, uint32_t index) const {
        Message info{packet, trace_packet::system_info};
        add_text(info, system_info::machine_name, unique_name(session_, index));
        const auto words = split(session_.machines[index].trace->uname, " ");
        if (words.size() < 4) return;
        Message utsname{info, system_info::utsname};
        add_text(utsname, system_info::sysname, words[0]);
        add_text(utsname, system_info::release, words[2]);
        add_text(utsname, system_info::architecture, words.back());
    }

    static void add_qemu_process(Message& packet, const Machine& guest) {
        Message tree{packet, trace_packet::process_tree};
        {
            Message process{tree, process_tree::process};
            process.add_int32(process_tree::id, guest.pid);
            process.add_int32(process_tree::parent_id, 1);
            add_text(process, process_tree::command_line, "qemu: " + guest.name);
        }
        for (const auto& [cpu, id] : guest.all_vcpu_threads()) {
            Message thread{tree, process_tree::thread};
            thread.add_int32(process_tree::id, id);
            thread.add_int32(process_tree::process_id, guest.pid);
        }
    }

    static void add_typed(Message& payload, const Layout& layout, const Event& event) {
        for (uint32_t number = 1; const Field* field : layout.fields) {
            if (field->kind == Field::Kind::text) {
                add_text(payload, number, event.text(*field));
            } else if (field->size != 0) {
                payload.add_int64(number, event.number(*field));
            }
            ++number;
        }
    }

    static void add_generic(Message& payload, const Layout& layout, const Event& event) {
        add_bytes(payload, generic::name, layout.names[0]);
        for (size_t number = 1; const Field& field : event.type->fields) {
            Message out{payload, generic::field};
            add_bytes(out, generic::name, layout.names[number++]);
            if (field.kind == Field::Kind::text) {
                add_text(out, generic::text, event.text(field));
            } else if (field.kind == Field::Kind::array) {
                add_bytes(out, generic::text, elements_text(field, event));
            } else if (const std::string name =
                           field.value_names.empty() ? "" : event.type->value_name(field, event.data);
                       !name.empty()) {
                add_text(out, generic::text, name);
            } else {
                out.add_int64(field.is_signed ? generic::signed_value : generic::unsigned_value, event.number(field));
            }
        }
    }

    [[gnu::noinline]] void flush_bundle(uint32_t from, uint32_t cpu) {
        ProtoBuffer& bytes = sources_[from].bundles[cpu];
        if (bytes.size == 0) return;
        Message{bytes}.add_uint32(bundle::cpu, cpu);
        write_packet(from, [&](Message& packet) { add_bytes(packet, trace_packet::ftrace_events, bytes.bytes()); });
        bytes.size = 0;
    }

    // The bundle's flag has neither count nor length, so a slice gives those.
    [[gnu::noinline]] void add_loss(const Event& event, ProtoBuffer& next_bundle) {
        const Loss loss = Loss::of(event);
        Message{next_bundle}.add_bool(bundle::lost_events, true);
        const std::string name = fmt::format("{} CPU {}", unique_name(session_, event.machine), event.cpu);
        slice(track(name, "Lost events"), loss_label(loss), event.time,
              loss.until == end_of_time ? event.time : std::max(loss.until, event.time));
    }

    uint64_t track(const std::string& name, const std::string& group = "", bool counter = false) {
        const uint64_t parent = group.empty() ? 0 : track(group);
        const auto [known, added] = tracks_.try_emplace({group, name}, tracks_.size() + 1);
        const uint64_t uuid = known->second;
        if (!added) return uuid;
        write_packet(main_machine_, [&](Message& packet) {
            Message out{packet, trace_packet::track_descriptor};
            out.add_uint64(track_descriptor::uuid, uuid);
            add_text(out, track_descriptor::name, name);
            if (parent != 0) out.add_uint64(track_descriptor::parent, parent);
            if (counter) out.add_message(track_descriptor::counter, "", 0);
        });
        return uuid;
    }

    void mark(uint64_t uuid, track_event::Type type, Time time, auto fill) {
        write_packet(main_machine_, [&](Message& packet) {
            packet.add_uint64(trace_packet::timestamp, time);
            Message out{packet, trace_packet::track_event};
            out.add_enum(track_event::type, type);
            out.add_uint64(track_event::track, uuid);
            fill(out);
        });
    }

    void slice(uint64_t uuid, std::string_view name, Interval when, auto add_arguments) {
        mark(uuid, track_event::begin, when.begin, [&](Message& out) {
            add_text(out, track_event::name, name);
            add_arguments(out);
        });
        mark(uuid, track_event::end, when.end, [](Message&) {});
    }

    void slice(uint64_t uuid, std::string_view name, Time begin, Time end) {
        slice(uuid, name, {begin, end}, [](Message&) {});
    }

    const Session& session_;
    uint32_t main_machine_;  // Perfetto's own, which has no id
    OutputFile output_;
    ProtoBuffer unwritten_;
    std::vector<Source> sources_;  // by machine
    std::map<std::pair<std::string, std::string>, uint64_t> tracks_;
    uint64_t flows_ = 0;
};

}  // namespace

std::unique_ptr<Exporter> make_perfetto_exporter(const Session& session, const fs::path& file) {
    return std::make_unique<PerfettoExporter>(session, file);
}

}  // namespace vtrace
