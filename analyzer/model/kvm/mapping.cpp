#include "analyzer/model/kvm/mapping.h"

#include <fmt/core.h>

#include <bitset>
#include <unordered_map>

#include "analyzer/events/arm_exits.h"
#include "analyzer/events/x86_exits.h"
#include "analyzer/stream/host_survey.h"

namespace vtrace {
namespace {

constexpr size_t most_reasons = 4096;
// Some kernels enter the guest again without tracing the exit, though never for longer than a tick of the host.
constexpr Time longest_untraced_exit = 10'000'000;
// A thread needs longer than this to go to another CPU, run there and come back.
constexpr Time shortest_absence = 1'000'000;

// In the error code of AMD's nested page fault: KVM marks the pages of devices with a reserved bit.
constexpr int64_t reserved_bit_fault = 0x8;
// The vectors in the low byte of an exception exit's intr_info.
constexpr int64_t page_fault_vector = 14;
constexpr int64_t alignment_check_vector = 17;

class KvmMapping : public Mapping {
public:
    KvmMapping(const Session& session, Trace& host, const std::map<int32_t, uint32_t>& unlisted, VcpuTracker& tracker)
        : tracker_{tracker}, switch_{&host}, foreign_{session.foreign} {
        bindings_.resize(host.types().size());
        const auto handle = [&](std::string_view name, Handler handler, std::string_view subject = {},
                                std::string_view cpu = {}) {
            const EventType* type = host.find_type(name);
            if (type) bindings_[type->index] = {handler, &type->field(subject), &type->field(cpu)};
            return type;
        };
        handle("sched_switch", &KvmMapping::on_switch);
        handle("sched_waking", &KvmMapping::on_waking, "pid", "target_cpu");
        handle("sched_wakeup", &KvmMapping::on_wakeup, "pid", "target_cpu");
        handle("sched_wakeup_new", &KvmMapping::wake, "pid", "target_cpu");
        handle("sched_migrate_task", &KvmMapping::on_migration, "pid", "dest_cpu");
        handle("kvm_userspace_exit", &KvmMapping::on_userspace_exit);
        handle("kvm_vcpu_wakeup", &KvmMapping::on_halt_end);
        handle("kvm_wfx_arm64", &KvmMapping::on_wfx, "is_wfe");
        handle("kvm_pio", &KvmMapping::on_access<ExitKind::port>, "port");
        handle("kvm_mmio", &KvmMapping::on_access<ExitKind::mmio>, "gpa");
        handle("kvm_msr", &KvmMapping::on_access<ExitKind::msr>, "ecx");
        const EventType* exit = handle("kvm_exit", &KvmMapping::on_exit);
        has_windows_ = exit && host.find_type("kvm_entry");
        if (has_windows_) handle("kvm_entry", &KvmMapping::on_entry);
        if (exit) {
            const bool arm = exit->field("esr_ec").size != 0;
            reason_ = &exit->field(arm ? "esr_ec" : "exit_reason");
            arm_cause_ = &exit->field("ret");
            info1_ = &exit->field("info1");
            info2_ = &exit->field("info2");
            // Before Linux 5.10, Intel's second piece of information was this one.
            vector_ = exit->field("intr_info").size != 0 ? &exit->field("intr_info") : info2_;
        }

        for (const Machine& machine : session.machines) {
            for (const auto& [cpu, pid] : machine.all_vcpu_threads()) {
                if (cpu >= machine.vcpu_threads.size() || pid <= 0) continue;
                add_thread(pid, machine.name, cpu).is_former |= pid != machine.vcpu_threads[cpu];
            }
        }
        // Nothing says which of these belong together.
        for (const auto& [pid, cpu] : unlisted) {
            if (pid > 0 && !find(pid)) add_thread(pid, fmt::format("thread-{}", pid), cpu);
        }
    }

    void feed(const Event& event) override {
        const Binding& binding = bindings_[event.type->index];
        if (event.type != switch_.type && switch_.type && tracker_.holder(event.cpu).pid == no_task) {
            tracker_.correct_holder(event.cpu, holder_for(event.pid));
        }
        if (binding.handler) (this->*binding.handler)(event, binding);
    }

private:
    struct Binding;
    using Handler = void (KvmMapping::*)(const Event&, const Binding&);
    struct Binding {
        Handler handler = nullptr;
        const Field* subject = nullptr;  // the task that the event is about, or the address
        const Field* cpu = nullptr;
    };
    struct Reason {
        std::string name;
        ExitKind kind = ExitKind::other;
    };
    enum class Crossing { none, entry, exit };
    struct Thread {
        Vcpu* vcpu = nullptr;
        int32_t pid = no_task;
        bool is_former = false;  // the vCPU was unplugged, and got another thread when it was plugged in again
        bool uses_kvm = false;
        bool halted = true;             // the guest has not run since a halt; assumed until an exit says otherwise
        bool may_spin = false;          // in an arm64 WFx exit, which is taken for a halt (WFI) but may be a spin (WFE)
        bool was_woken_on_cpu = false;  // and has not left it or entered the guest since
        Crossing last_crossing = Crossing::none;
        Time crossed = 0;
        State resumes_as = State::hypervisor;
    };

    Thread& add_thread(int32_t pid, const std::string& guest, uint32_t cpu) {
        Vcpu& vcpu = tracker_.vcpu(guest, cpu);
        vcpu.thread = pid;
        maybe_known_.set(static_cast<uint64_t>(pid) % maybe_known_.size());
        return threads_.try_emplace(pid, Thread{&vcpu, pid}).first->second;
    }

    Thread* find(int64_t pid) {
        // Nearly every thread that is asked for is none of these.
        if (!maybe_known_[static_cast<uint64_t>(pid) % maybe_known_.size()]) return nullptr;
        const auto found = threads_.find(pid);
        if (found == threads_.end()) return nullptr;
        found->second.vcpu->thread = found->second.pid;
        return &found->second;
    }

    Holder holder_for(int32_t pid) {
        const Thread* thread = find(pid);
        return {pid, thread ? thread->vcpu : nullptr};
    }

    // The vCPU thread behind a KVM event.
    Thread* kvm_thread(const Event& event) {
        Thread* thread = find(event.pid);
        if (thread) require_on_cpu(*thread, event.cpu);
        if (thread && !switch_.type) doubt_exit(*thread->vcpu);
        return thread;
    }

    // Without the scheduler's events, a thread that is out of its guest may have been on a CPU whose events are
    // missing.
    void doubt_exit(Vcpu& vcpu) {
        if (tracker_.blind_until() > vcpu.since && vcpu.state != State::guest &&
            tracker_.now() - vcpu.since > shortest_absence)
            tracker_.correct_state(vcpu, State::unknown);
    }

    // A thread that acts while it is thought to be off the CPU has had events lost without a mark.
    void require_on_cpu(Thread& thread, uint32_t cpu) {
        if (!switch_.type || on_cpu(thread.vcpu->state)) return;
        tracker_.found_running(*thread.vcpu, cpu);
        tracker_.correct_holder(cpu, {thread.vcpu->thread, thread.vcpu});
    }

    void run_as(Thread& thread, State state, const Event& event) {
        if (!has_windows_) return;
        thread.was_woken_on_cpu = false;
        // Until now all its time on the CPU has counted as the guest's.
        if (!std::exchange(thread.uses_kvm, true) && thread.vcpu->state == State::guest &&
            event.type->name != "kvm_exit") {
            tracker_.correct_state(*thread.vcpu, State::hypervisor);
        }
        tracker_.set_state(*thread.vcpu, state, event.cpu);
    }

    void on_switch(const Event& event, const Binding&) {
        const auto previous = static_cast<int32_t>(event.number(switch_.prev_pid));
        const auto next = static_cast<int32_t>(event.number(switch_.next_pid));
        Thread* outgoing = find(previous);
        if (outgoing) require_on_cpu(*outgoing, event.cpu);
        if (tracker_.holder(event.cpu).pid != previous) tracker_.correct_holder(event.cpu, holder_for(previous));
        Thread* incoming = find(next);
        tracker_.set_holder(event.cpu, {next, incoming ? incoming->vcpu : nullptr});

        if (outgoing) {
            if ((event.number(switch_.prev_state) & task_state::sleeping) == 0) infer_spin(*outgoing);
            const State was = outgoing->vcpu->state;
            const State state = state_off_cpu(*outgoing, event.number(switch_.prev_state));
            const bool continues = was == State::vmm || (was == State::polling && state == State::preempted);
            outgoing->resumes_as = continues ? was : State::hypervisor;
            tracker_.set_state(*outgoing->vcpu, state, event.cpu);
            // sched_waking can overtake the switch. Then the thread is back with no other.
            if (std::exchange(outgoing->was_woken_on_cpu, false)) tracker_.suspect_wait(*outgoing->vcpu);
            // Its id is free for any other thread.
            if (outgoing->is_former && state == State::unknown && outgoing != incoming) threads_.erase(previous);
        }
        if (incoming) {
            tracker_.confirm_wait(*incoming->vcpu);
            if (incoming->vcpu->state == State::unknown) incoming->last_crossing = Crossing::none;
            if (on_cpu(incoming->vcpu->state)) tracker_.correct_state(*incoming->vcpu, State::unknown);
            tracker_.set_state(*incoming->vcpu, incoming->uses_kvm ? incoming->resumes_as : State::guest, event.cpu);
        }
    }

    static State state_off_cpu(const Thread& thread, int64_t bits) {
        if ((bits & task_state::sleeping) == 0) return State::preempted;
        if ((bits & task_state::exited) != 0) return State::unknown;
        if ((bits & task_state::uninterruptible) != 0) return State::blocked;
        // A signal or a request ends a halt for KVM but not for the guest, which sleeps on with no further exit.
        return !thread.uses_kvm || thread.halted ? State::idle : State::blocked;
    }

    void wake(const Event& event, const Binding& binding) {
        if (Thread* waker = find(event.pid)) require_on_cpu(*waker, event.cpu);
        Thread* thread = find(event.number(*binding.subject));
        if (!thread || !switch_.type) return;
        thread->was_woken_on_cpu = on_cpu(thread->vcpu->state) && !has_wakeups_;
        if (on_cpu(thread->vcpu->state) || thread->vcpu->state == State::preempted) return;
        // A thread that was never seen may be running: one is often woken before it has gone to sleep.
        if (thread->vcpu->state == State::unknown && tracker_.holder(event.number(*binding.cpu)).vcpu == thread->vcpu)
            return;
        tracker_.set_state(*thread->vcpu, State::waiting, event.number(*binding.cpu));
    }

    // The kernel's run-queue delay starts at sched_wakeup; sched_waking serves where only it was recorded.
    void on_waking(const Event& event, const Binding& binding) {
        if (!has_wakeups_) wake(event, binding);
    }

    void on_wakeup(const Event& event, const Binding& binding) {
        has_wakeups_ = true;
        wake(event, binding);
    }

    void on_migration(const Event& event, const Binding& binding) {
        const Thread* thread = find(event.number(*binding.subject));
        if (thread) tracker_.confirm_wait(*thread->vcpu);
        if (!thread || !stalled(thread->vcpu->state)) return;
        tracker_.set_state(*thread->vcpu, thread->vcpu->state, event.number(*binding.cpu));
    }

    // Entries and exits take turns. If they do not, events were lost that nobody marked.
    void note_crossing(Thread& thread, Crossing crossing, bool repeat_is_loss) {
        const bool repeated = std::exchange(thread.last_crossing, crossing) == crossing;
        thread.crossed = tracker_.now();
        if (repeated && repeat_is_loss && foreign_ && thread.vcpu->state != State::unknown)
            tracker_.lose_unmarked(*thread.vcpu);
    }

    void on_entry(const Event& event, const Binding&) {
        Thread* thread = kvm_thread(event);
        if (!thread) return;
        const Vcpu& vcpu = *thread->vcpu;
        const bool too_late = event.time - thread->crossed > longest_untraced_exit || event.cpu != vcpu.physical_cpu;
        note_crossing(*thread, Crossing::entry, too_late);
        infer_spin(*thread);
        thread->halted = thread->may_spin = false;
        run_as(*thread, State::guest, event);
        tracker_.end_exit(*thread->vcpu);
    }

    void on_exit(const Event& event, const Binding&) {
        Thread* thread = kvm_thread(event);
        if (!thread) return;
        note_crossing(*thread, Crossing::exit, has_windows_);
        const Reason& reason = reason_of(event);
        thread->halted = reason.kind == ExitKind::halt;
        thread->may_spin = thread->halted && reason.name == "WFx";
        // Without the scheduler's events, polling cannot be told from sleep.
        run_as(*thread, !thread->halted ? State::hypervisor : switch_.type ? State::polling : State::idle, event);
        tracker_.begin_exit(*thread->vcpu, reason.name, reason.kind);
        read_details(event, VcpuTracker::amend_exit(*thread->vcpu));
    }

    void read_details(const Event& event, Exit& exit) const {
        if (exit.kind == ExitKind::port && event.number(*info1_) != 0) {
            exit.address = event.number(*info1_) >> 16 & 0xffff;
        } else if (exit.kind == ExitKind::fault && exit.reason == "npf" &&
                   (event.number(*info1_) & reserved_bit_fault) != 0) {
            exit.kind = ExitKind::mmio;
            exit.address = event.number(*info2_);
        } else if (exit.kind == ExitKind::other && exit.reason == "EXCEPTION_NMI") {
            const int64_t vector = event.number(*vector_) & 0xff;
            if (vector == page_fault_vector) exit.kind = ExitKind::fault;
            if (vector == alignment_check_vector) exit.kind = ExitKind::split_lock;
        }
    }

    template <ExitKind kind>
    void on_access(const Event& event, const Binding& binding) {
        const Thread* thread = find(event.pid);
        if (!thread || binding.subject->size == 0) return;
        Exit& exit = VcpuTracker::amend_exit(*thread->vcpu);
        // Some kernels handle a write to the APIC before they trace its exit.
        if (thread->vcpu->state == State::guest) return;
        exit.kind = kind;
        exit.address = event.number(*binding.subject);
    }

    void on_userspace_exit(const Event& event, const Binding&) {
        Thread* thread = kvm_thread(event);
        if (!thread) return;
        VcpuTracker::amend_exit(*thread->vcpu).reached_vmm = true;
        run_as(*thread, State::vmm, event);
    }

    void on_halt_end(const Event& event, const Binding&) {
        Thread* thread = kvm_thread(event);
        if (!thread) return;
        has_halt_ends_ = true;
        run_as(*thread, State::hypervisor, event);
    }

    void on_wfx(const Event& event, const Binding& binding) {
        Thread* thread = kvm_thread(event);
        // trace-cmd's text does not tell which it was.
        if (!thread || binding.subject->size == 0 || !std::exchange(thread->may_spin, false)) return;
        const bool spin = event.number(*binding.subject) != 0;
        VcpuTracker::amend_exit(*thread->vcpu).reason = spin ? "WFE" : "WFI";
        thread->halted = !spin;
        if (spin) withdraw_halt(*thread);
    }

    // Without kvm_wfx_arm64. A halt ends in kvm_vcpu_wakeup or in sleep, so a WFx that enters the guest or yields its
    // CPU before either was a spin.
    void infer_spin(Thread& thread) {
        if (thread.may_spin && has_halt_ends_) withdraw_halt(thread);
    }

    void withdraw_halt(Thread& thread) {
        VcpuTracker::amend_exit(*thread.vcpu).kind = ExitKind::spin;
        const State state = thread.vcpu->state;
        if (state == State::polling || state == State::idle) tracker_.correct_state(*thread.vcpu, State::hypervisor);
    }

    // For a format without names: an old kernel's, or one that was made from raw text.
    [[nodiscard]] std::string name_by_number(const Event& event, uint64_t code) const {
        if (reason_->size == 0) return "unknown";
        if (event.type->field("vcpu_pc").size != 0)
            return std::string{arm_exit_name(arm_cause_->size == 0 ? arm_trap : event.number(*arm_cause_), code)};
        const X86Exit* exit = find_x86_exit(code, event.number(event.type->field("isa")) == 2 ? Isa::svm : Isa::vmx);
        return exit ? exit->kernel_name : "";
    }

    // On arm64 the exception class is the reason only for a trap; an interrupt is named by `ret`.
    const Reason& reason_of(const Event& event) {
        const uint64_t code = event.number(*reason_);
        const auto key = code ^ static_cast<uint64_t>(event.number(*arm_cause_)) << 32;
        if (reasons_.size() > most_reasons) reasons_.clear();
        const auto [known, added] = reasons_.try_emplace(key);
        if (!added) return known->second;
        std::string name = event.type->value_name(*arm_cause_, event.data);
        if (name.empty() || name == "TRAP") name = event.type->value_name(*reason_, event.data);
        if (name.empty()) name = name_by_number(event, code);
        return known->second = {name.empty() ? fmt::format("{:#x}", code) : name, exit_kind(name)};
    }

    VcpuTracker& tracker_;
    SchedSwitch switch_;
    bool foreign_;
    std::vector<Binding> bindings_;  // by event type
    const Field* reason_ = nullptr;
    const Field* arm_cause_ = nullptr;
    const Field* info1_ = nullptr;
    const Field* info2_ = nullptr;
    const Field* vector_ = nullptr;
    std::unordered_map<int32_t, Thread> threads_;
    std::bitset<1 << 15> maybe_known_;  // by the low bits of the ids in `threads_`
    std::unordered_map<uint64_t, Reason> reasons_;
    bool has_windows_ = false;
    bool has_wakeups_ = false;
    bool has_halt_ends_ = false;
};

}  // namespace

std::unique_ptr<Mapping> make_kvm_mapping(const Session& session, Trace& host, VcpuTracker& tracker) {
    const bool lists_vcpus =
        std::ranges::any_of(session.machines, [](const Machine& each) { return !each.vcpu_threads.empty(); });
    const auto unlisted = session.foreign || !lists_vcpus ? survey_host(host) : std::map<int32_t, uint32_t>{};
    return std::make_unique<KvmMapping>(session, host, unlisted, tracker);
}

}  // namespace vtrace
