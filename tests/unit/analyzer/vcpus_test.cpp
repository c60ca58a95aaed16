#include <random>

#include "analyzer/analyses/clock/sync_check.h"
#include "analyzer/export/sampled_rows.h"
#include "analyzer/results/distribution.h"
#include "tests/unit/analyzer/vcpu_scene.h"

namespace vtrace::synthetic {
namespace {

using namespace testing;
using Verdict = SyncResult::Verdict;

class Vcpus : public VcpuScene {};

TEST_F(Vcpus, EveryNanosecondOfTheSpanIsInOneState) {
    host.switch_task(1, 900, idle_task, runnable, cron);
    host.switch_task(0, 1000, idle_task, runnable, thread);
    host.enter(0, 1010, thread);
    host.exit(0, 1110, thread, io_exit);
    host.add(0, 1115, thread.pid, "kvm_userspace_exit", {2});
    host.switch_task(0, 1135, thread, sleeping, idle_task);
    host.wake(0, 1175, 0, thread, 0);
    host.switch_task(0, 1178, idle_task, runnable, thread);
    host.enter(0, 1180, thread);
    host.exit(0, 1380, thread, hlt_exit);
    host.switch_task(0, 1430, thread, sleeping, idle_task);
    host.wake(0, 2430, 0, thread, 0);
    host.switch_task(0, 2434, idle_task, runnable, thread);
    host.switch_task(0, 2435, thread, preempted, backup);
    host.switch_task(0, 2735, backup, runnable, thread);
    host.enter(0, 2737, thread);

    EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 300), Pair("hypervisor", 18), Pair("vmm", 22),
                                               Pair("polling", 50), Pair("idle", 1000), Pair("blocked", 40),
                                               Pair("waiting", 7), Pair("preempted", 300), Pair("unknown", 100)));
    EXPECT_EQ(report->coverage.span().length(), 1837);
    const Json halt = exits().at("hlt");
    EXPECT_THAT((std::array{halt["total_ns"], halt["asleep_ns"], halt["stalled_ns"]}), ElementsAre(53, 1000, 304));
}

TEST_F(Vcpus, AHaltThatPollingCatchesIsNotSleep) {
    host.switch_task(0, 1000, idle_task, runnable, thread);
    host.exit(0, 1100, thread, hlt_exit);
    host.add(0, 1170, thread.pid, "kvm_vcpu_wakeup", {70});
    host.enter(0, 1175, thread);

    EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 100), Pair("polling", 70), Pair("hypervisor", 5)));
}

TEST_F(Vcpus, AWakeUpThatOvertakesTheSwitchMakesAWaitUnlessAnotherFollows) {
    const auto wake = [&](uint64_t time) {
        host.add(1, time, cron.pid, "sched_waking", {thread.name, thread.pid, 120, 0});
    };
    host.switch_task(0, 1000, idle_task, runnable, thread);
    wake(1099);
    host.switch_task(0, 1100, thread, sleeping, backup);
    host.switch_task(0, 1300, backup, sleeping, postgres);
    host.switch_task(0, 1350, postgres, sleeping, thread);
    wake(1399);
    host.switch_task(0, 1400, thread, sleeping, backup);
    wake(2400);
    host.switch_task(0, 2430, backup, runnable, thread);

    EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 150), Pair("idle", 1000), Pair("waiting", 280)));
    EXPECT_THAT(culprits(), UnorderedElementsAre(Pair("backup-812", 230), Pair("postgres-90", 50)));
}

TEST_F(Vcpus, AStallWhoseEndIsMissingLastsUntilItsCpuLastChangedHands) {
    host.switch_task(0, 1000, idle_task, runnable, thread);
    host.switch_task(0, 1100, thread, preempted, backup);
    host.switch_task(0, 1400, backup, sleeping, cron);
    host.switch_task(0, 1450, thread, sleeping, idle_task);

    EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 100), Pair("preempted", 300), Pair("unknown", 50)));
    EXPECT_THAT(culprits(), UnorderedElementsAre(Pair("backup-812", 300)));
}

TEST_F(Vcpus, AGuestsEventIsNotMisplacedWhereTheHostsSwitchIsMissing) {
    host.switch_task(0, 1000, idle_task, runnable, thread);
    host.switch_task(0, 1100, thread, sleeping, cron);
    guest.switch_task(0, 1300, idle_task, runnable, postgres);
    host.wake(1, 1490, backup.pid, thread, 0);
    host.switch_task(0, 1500, thread, sleeping, idle_task);

    analyse();

    EXPECT_EQ(json.at("guests").at(0).at("misplaced"), 0);
}

TEST_F(Vcpus, WithoutKvmEventsTheSchedulerAloneDecides) {
    host.define("kvm_entry", {"kvm", "u32 vcpu_id"});
    host.define("kvm_exit", {"kvm", "u32 exit_reason"});
    host.switch_task(0, 1000, idle_task, runnable, thread);
    host.switch_task(0, 1100, thread, sleeping, backup);
    host.add(0, 1300, backup.pid, "sched_waking", {thread.name, thread.pid, 120, 0});
    host.switch_task(0, 1330, backup, runnable, thread);

    EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 100), Pair("idle", 200), Pair("waiting", 30)));
}

TEST_F(Vcpus, AStallIsChargedToEachHolderAndFollowsMigration) {
    guest.switch_task(0, 1050, idle_task, runnable, postgres);
    guest.switch_task(0, 1500, postgres, sleeping, idle_task);
    host.switch_task(0, 1000, idle_task, runnable, thread);
    host.switch_task(0, 1100, thread, preempted, backup);
    host.switch_task(0, 1400, backup, sleeping, cron);
    host.add(0, 1420, cron.pid, "sched_migrate_task", {thread.pid, 1});
    host.switch_task(1, 1427, {"make", 33}, sleeping, thread);

    EXPECT_THAT(culprits(), UnorderedElementsAre(Pair("backup-812", 300), Pair("cron-77", 20), Pair("make-33", 7)));
    EXPECT_EQ(vcpu()["longest_stalls"].at(0)["time_ns"], 1100);
    EXPECT_THAT(first_cause().summary, HasSubstr("`backup` (pid 812) took 70% of vCPU 0 (longest stall 327 ns"));
    EXPECT_THAT(first_cause().summary, EndsWith("in `postgres`)."));
}

TEST_F(Vcpus, AWaitAfterAHaltDelaysTheTaskThatTheGuestWokeFor) {
    guest.switch_task(0, 990, postgres, sleeping, idle_task);
    host.switch_task(0, 1000, thread, sleeping, backup);
    host.wake(0, 1100, backup.pid, thread, 0);
    host.switch_task(0, 1130, backup, runnable, thread);
    host.switch_task(0, 1140, thread, sleeping, backup);
    host.wake(0, 1200, backup.pid, thread, 0);
    host.switch_task(0, 1700, backup, runnable, thread);
    guest.switch_task(0, 1710, idle_task, runnable, postgres);

    EXPECT_THAT(stalled_tasks(), ElementsAre(Pair("<idle>-0", 30), Pair("postgres-90", 500)));
    EXPECT_THAT(first_cause().summary, EndsWith("(longest stall 500 ns, at 0.000001200, in `postgres`)."));
}

TEST_F(Vcpus, ManyShortTasksOfOneNameAreOneNeighbour) {
    host.switch_task(0, 1000, thread, preempted, cron);
    host.switch_task(0, 1400, cron, sleeping, {"cc1", 21});
    host.switch_task(0, 1700, {"cc1", 21}, sleeping, {"cc1", 22});
    host.switch_task(0, 2000, {"cc1", 22}, sleeping, thread);

    EXPECT_THAT(first_cause().summary, HasSubstr("`cc1` (several processes) took 60% of vCPU 0"));
}

TEST_F(Vcpus, AnotherGuestsVcpuIsNamedByTheTasksInsideItWhileItIsTraced) {
    const Task rival{"CPU 0/KVM", 600};
    TraceFile& other = recording.add_guest("guest2", {rival.pid});
    host.switch_task(0, 1000, thread, preempted, rival);
    other.switch_task(0, 1010, idle_task, runnable, {"gzip", 5});
    other.switch_task(0, 1110, {"gzip", 5}, sleeping, {"tar", 6});
    other.switch_task(0, 1150, {"tar", 6}, sleeping, {"vtrace-agent", 7});
    host.switch_task(0, 1155, rival, preempted, thread);

    EXPECT_THAT(culprits(), UnorderedElementsAre(Pair("guest2 vCPU 0-600", 15), Pair("gzip-5 in guest2", 100),
                                                 Pair("tar-6 in guest2", 40)));
    EXPECT_THAT(first_cause().evidence.at(0), HasSubstr("Inside that VM, it was `gzip` 65%, `tar` 26%"));
}

TEST_F(Vcpus, AGuestThatWasRestoredKeepsItsVcpus) {
    const Task second{"CPU 0/KVM", 700};
    recording.add_guest("guest1", {second.pid});
    host.switch_task(0, 1000, idle_task, runnable, thread);
    host.switch_task(0, 1100, thread, exited, idle_task);
    host.switch_task(0, 2000, idle_task, runnable, second);
    host.switch_task(0, 2050, second, sleeping, idle_task);

    EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 150), Pair("unknown", 900)));
    EXPECT_EQ(json["vcpus"].size(), 1);
}

TEST_F(Vcpus, LostEventsAreUnknownAndNeverAGiantExitOrStall) {
    host.enter(0, 1000, thread);
    host.exit(0, 1100, thread, msr_exit);
    host.switch_task(0, 1110, thread, preempted, backup);
    host.lose(0, 42);
    host.switch_task(0, 5'000'000'000, backup, runnable, thread);
    host.enter(0, 5'000'000'005, thread);

    EXPECT_THAT(states(),
                UnorderedElementsAre(Pair("guest", 100), Pair("hypervisor", 15), Pair("unknown", 4'999'998'890)));
    EXPECT_EQ(exits().at("msr")["count"], 1);
    EXPECT_EQ(exits().at("msr")["max_ns"], 0);
    EXPECT_EQ(vcpu()["stall_count"], 0);
    EXPECT_THAT(results().warnings, Contains(HasSubstr("host is missing 42 events in 1 gap")));
}

TEST_F(Vcpus, AStallIsNotBelievedWhileAnotherCpuIsBlind) {
    host.switch_task(1, 900, idle_task, runnable, cron);
    host.lose(1);
    host.switch_task(1, 9000, cron, runnable, idle_task);
    host.switch_task(0, 1000, thread, preempted, backup);
    host.switch_task(0, 9500, backup, runnable, thread);

    EXPECT_THAT(states(), ElementsAre(Pair("unknown", 8600)));
}

TEST_F(Vcpus, AStallIsWithdrawnWhenTheThreadTurnsOutToHaveRun) {
    host.switch_task(0, 1000, thread, preempted, backup);
    host.switch_task(0, 2000, backup, runnable, cron);
    host.switch_task(1, 9000, thread, sleeping, idle_task);

    EXPECT_THAT(states(), ElementsAre(Pair("unknown", 8000)));
    EXPECT_THAT(culprits(), IsEmpty());
}

TEST_F(Vcpus, AWindowThatDroppedOldPagesIsNotReportedAsLoss) {
    host.switch_task(0, 1000, thread, preempted, backup);
    host.lose(1);
    host.switch_task(1, 9000, idle_task, runnable, thread);

    EXPECT_THAT(states(), ElementsAre(Pair("unknown", 8000)));
    EXPECT_THAT(results().warnings, Not(Contains(HasSubstr("missing"))));
}

TEST_F(Vcpus, ExitsAreNamedByTheTraceForIntelAndAmd) {
    Time time = 1000;
    for (const auto& [code, isa] :
         {std::pair<int64_t, int>{12, 1}, {0x80000030, 1}, {0x4e, 2}, {0xffffffff, 2}, {0x999, 2}}) {
        host.exit(0, time += 10, thread, code, isa);
    }

    EXPECT_THAT(exits(), UnorderedElementsAre(Key("HLT"), Key("EPT_VIOLATION"), Key("PF excp"),
                                              Key("invalid_guest_state"), Key("0x999")));
}

class ArmVcpus : public Vcpus {
protected:
    ArmVcpus() {
        host.define(
            "kvm_exit",
            {"kvm", "int ret;u32 esr_ec;u64 vcpu_pc",
             R"x("%s: HSR_EC: 0x%04x (%s)", __print_symbolic(REC->ret, {0, "IRQ" }, {2, "TRAP" }), REC->esr_ec, )x"
             R"x(__print_symbolic(REC->esr_ec, { (0x00), "UNKNOWN" }, { (0x01), "WFx" }, { ((0x24UL)), "DABT_LOW" }))x"});
        host.define("kvm_wfx_arm64", {"kvm", "u64 vcpu_pc;u8 is_wfe"});
    }

    // A WFI that polling catches, a WFE that returns at once, and a WFE that yields to `backup`.
    void halt_and_spin(bool with_wfx_events) {
        const auto wait = [&](uint64_t time, int64_t is_wfe) {
            host.add(0, time, thread.pid, "kvm_exit", {2, 1});
            if (with_wfx_events) host.add(0, time + 1, thread.pid, "kvm_wfx_arm64", {0, is_wfe});
        };
        host.switch_task(0, 1000, idle_task, runnable, thread);
        wait(1100, 0);
        host.add(0, 1170, thread.pid, "kvm_vcpu_wakeup", {70});
        host.enter(0, 1175, thread);
        wait(1275, 1);
        host.enter(0, 1295, thread);
        wait(1395, 1);
        host.switch_task(0, 1405, thread, runnable, backup);
        host.switch_task(0, 1705, backup, runnable, thread);
        host.enter(0, 1708, thread);

        EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 300), Pair("polling", 70), Pair("hypervisor", 38),
                                                   Pair("preempted", 300)));
    }
};

TEST_F(ArmVcpus, WfeIsASpinAndWfiAHalt) {
    halt_and_spin(true);

    ASSERT_THAT(exits(), UnorderedElementsAre(Key("WFI"), Key("WFE")));
    const Json spins = exits().at("WFE");
    EXPECT_THAT((std::array{spins["count"], spins["total_ns"], spins["stalled_ns"]}), ElementsAre(2, 33, 300));
}

TEST_F(ArmVcpus, AWfxThatNeitherSleepsNorIsWokenIsASpin) {
    halt_and_spin(false);

    EXPECT_THAT(exits(), ElementsAre(Key("WFx")));
}

TEST_F(ArmVcpus, WfeIsNotIdleWithoutTheSchedulersEventsEither) {
    host.enter(0, 1000, thread);
    host.add(0, 1100, thread.pid, "kvm_exit", {2, 1});
    host.add(0, 1101, thread.pid, "kvm_wfx_arm64", {0, 1});
    host.enter(0, 1120, thread);

    EXPECT_THAT(states(), UnorderedElementsAre(Pair("guest", 100), Pair("hypervisor", 20)));
}

TEST_F(ArmVcpus, ExitsAreNamedByTheTrace) {
    host.add(0, 1000, thread.pid, "kvm_exit", {0, 0});
    host.add(0, 1010, thread.pid, "kvm_exit", {2, 0x24});
    host.add(0, 1020, thread.pid, "kvm_exit", {2, 1});
    host.switch_task(0, 1030, thread, sleeping, idle_task);
    host.switch_task(0, 1530, idle_task, runnable, thread);
    host.enter(0, 1540, thread);

    EXPECT_THAT(exits(), UnorderedElementsAre(Key("IRQ"), Key("DABT_LOW"), Key("WFx")));
    EXPECT_THAT(states(), Contains(Pair("idle", 500)));
}

TEST_F(Scene, AHostThatListsNoGuestsHasItsVcpuThreadsFound) {
    host.enter(0, 1000, thread);
    host.exit(0, 1100, thread, msr_exit);

    analyse();
    EXPECT_EQ(json["vcpus"][0]["guest"], "thread-500");
    EXPECT_EQ(json["vcpus"][0]["states_ns"]["guest"], 100);
}

class Sync : public Scene {
protected:
    // The guest's events lie 30 ns after an entry and 50 ns before an exit, until they are shifted.
    SyncResult check_shifted_by(Time shift, const Manifest::Clock& clock = {"tsc-offset", 0}) {
        TraceFile& guest = recording.add_guest("guest1", {thread.pid}, shift);
        recording.manifest.machines[1].clock = clock;
        std::minstd_rand random{1};
        Time time = 1'000'000'000;
        for (int window = 0; window < 300; ++window, time += 1'000'000 + random() % 1'000'000) {
            host.enter(0, time, thread);
            if (window >= 100 && window < 200) guest.wake(0, time + 30, 1, cron, 0);
            host.exit(0, time + 80, thread, msr_exit);
        }
        Pass pass{open()};
        SyncCheck check{pass};
        pass.run();
        return check.finish().at(0);
    }
};

TEST_F(Sync, AGoodOneGivesTheShiftsThatWouldPassToo) {
    const SyncResult result = check_shifted_by(0);
    EXPECT_THAT(result, FieldsAre(_, _, 100, 0, 0, _, 0, _, Optional(FieldsAre(-30, 50)), Verdict::good));
    EXPECT_THAT(analyse().warnings, IsEmpty());
}

TEST_F(Sync, ABadOneFailsAndGivesTheShiftThatWouldMendIt) {
    const SyncResult result = check_shifted_by(5'000'000);
    EXPECT_THAT(result,
                FieldsAre(_, _, 0, 100, 0, _, Gt(0), _, Optional(FieldsAre(-5'000'030, -4'999'950)), Verdict::failed));
    EXPECT_THAT(analyse().warnings, ElementsAre(HasSubstr("FAILED")));
}

TEST_F(Sync, OneWithinItsStatedErrorIsApproximateAndNotGood) {
    const SyncResult result = check_shifted_by(200, {"round-trip", 1000});
    EXPECT_EQ(result.verdict, Verdict::approximate);
    EXPECT_EQ(result.worst, 150);
    EXPECT_THAT(analyse().warnings, SizeIs(1));
}

TEST_F(Sync, OneBeyondItsStatedErrorFails) {
    EXPECT_EQ(check_shifted_by(200, {"round-trip", 149}).verdict, Verdict::failed);
}

TEST_F(Sync, TheStatedErrorIsNotHeldAgainstASpanThatItDoesNotCover) {
    EXPECT_EQ(check_shifted_by(200, {"round-trip", 149, {{0, end_of_time}}}).verdict, Verdict::approximate);
    EXPECT_THAT(analyse().warnings, testing::ElementsAre(testing::HasSubstr("beyond its stated error")));
}

TEST_F(Sync, ButItIsAgainstTheRest) {
    EXPECT_EQ(check_shifted_by(200, {"round-trip", 149, {{0, 1}}}).verdict, Verdict::failed);
}

TEST_F(Sync, AMissingOneIsNotGoodEvenIfTheTimesHappenToFit) {
    EXPECT_THAT(check_shifted_by(0, {"none"}), FieldsAre(_, _, 0, 0, 100, _, _, _, Eq(std::nullopt), Verdict::missing));
}

TEST_F(Sync, EventsBeyondTheHostsTraceProveNothing) {
    EXPECT_THAT(check_shifted_by(10'000'000'000), FieldsAre(_, _, 0, 0, 100, _, _, _, _, Verdict::unverified));
}

TEST(Distribution, PercentilesAreExactForFewValuesAndWithinOnePercentForMany) {
    Distribution times;
    for (Time value = 1; value <= 1000; ++value) times.add(value * 1001);
    EXPECT_EQ(times.percentile(50), 500'500);
    EXPECT_EQ(times.percentile(99), 990'990);

    for (Time value = 1001; value <= 100'000; ++value) times.add(value * 1001);
    EXPECT_NEAR(times.percentile(50), 50'050'000, 500'500);
    EXPECT_NEAR(times.percentile(99), 99'099'000, 990'990);
    EXPECT_EQ(times.maximum(), 100'100'000);
}

TEST(SampledRows, StaysWithinItsBudgetAndKeepsProportions) {
    SampledRows timeline{5000};
    const size_t row = timeline.add_row();
    std::minstd_rand random{1};
    Time now = 0;
    for (int pair = 0; pair < 200'000; ++pair) {
        const Time unit = 1000 + random() % 1000;
        timeline.add(row, 1, now, now + unit);
        timeline.add(row, 2, now + unit, now + 4 * unit);
        now += 4 * unit;
    }
    const SampledRows::Row& changes = timeline.rows()[row];
    Time in_first = 0;
    for (size_t at = 0; at + 1 < changes.size(); ++at) {
        in_first += changes[at].value == 1 ? changes[at + 1].time - changes[at].time : 0;
    }
    EXPECT_LE(changes.size(), 5000);
    EXPECT_NEAR(static_cast<double>(in_first) / now, 0.25, 0.02);
}

}  // namespace
}  // namespace vtrace::synthetic
