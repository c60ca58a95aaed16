#include "agent/own_turns.h"

#include <gmock/gmock.h>

#include "common/format/page_records.h"

namespace vtrace::agent {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr int32_t self = 164;
constexpr int32_t idle = 0;
constexpr int32_t worker = 7;
constexpr uint8_t in_irq = 0x08;

std::string event(uint16_t id, int32_t running, int32_t first = 0, int32_t second = 0, uint8_t flags = 0) {
    return Encoder{}
        .put<uint16_t>(id)
        .put<uint16_t>(flags)
        .put<int32_t>(running)
        .put<int32_t>(first)
        .put<int32_t>(second)
        .bytes;
}
std::string change(int32_t from, int32_t to) { return event(1, from, from, to); }
std::string waking(int32_t running, int32_t task) { return event(2, running, task); }
std::string other(int32_t running, uint8_t flags = 0) { return event(3, running, 0, 0, flags); }

class Thinning : public testing::Test {
protected:
    // The events are numbered from 1 by their times, and the numbers of those that stay are returned.
    std::vector<uint64_t> thin_out(std::initializer_list<std::string> events, uint32_t cpu = 0) {
        for (const std::string& each : events) builder.add(++time, each);
        return times_in(turns.thin_out(cpu, builder.take(true)));
    }

    static std::vector<uint64_t> times_in(std::string_view pages) {
        std::vector<uint64_t> times;
        for (; !pages.empty(); pages.remove_prefix(PageGeometry{}.page_size)) {
            for (auto records = PageRecords::of(pages.data(), {}); records.next() == PageRecords::Found::event;)
                times.push_back(records.time);
        }
        return times;
    }

    OwnTurns turns{{"sched\nname: sched_switch\nID: 1\n\tfield:pid_t prev_pid;\toffset:8;\n"
                    "\tfield:pid_t next_pid;\toffset:12;\n",
                    "sched\nname: sched_waking\nID: 2\n\tfield:pid_t pid;\toffset:8;\n", "kmem\nname: kmalloc\nID: 3\n",
                    "lock\nname: contention_end\nID: 4\n"},
                   {},
                   self};
    PageBuilder builder{{}};
    uint64_t time = 0;
};

TEST_F(Thinning, DropsATurnOnAnIdleCpuThoughItIsReadInTwoHalves) {
    EXPECT_THAT(thin_out({other(idle), waking(idle, self), change(idle, self), other(self)}), ElementsAre(1));
    EXPECT_THAT(thin_out({other(worker)}, 1), ElementsAre(5));
    EXPECT_THAT(thin_out({other(self), change(self, idle), other(idle)}), ElementsAre(8));
    EXPECT_THAT(turns.release(0), IsEmpty());
}

TEST_F(Thinning, KeepsTheSwitchesOfATurnThatTouchesAnythingElse) {
    EXPECT_THAT(thin_out({change(worker, self), other(self), change(self, idle)}), ElementsAre(1, 3));
    EXPECT_THAT(thin_out({change(idle, self), change(self, worker)}), ElementsAre(4, 5));
    EXPECT_THAT(thin_out({change(idle, self), other(self, in_irq), change(self, idle)}), ElementsAre(6, 7, 8));
    EXPECT_THAT(thin_out({change(idle, self), waking(self, worker), change(self, idle)}), ElementsAre(9, 10, 11));
    EXPECT_THAT(thin_out({change(idle, self), event(4, self), change(self, idle)}), ElementsAre(12, 13, 14));
}

TEST_F(Thinning, GivesAHeldSwitchBackAheadOfALoss) {
    EXPECT_THAT(thin_out({change(idle, self)}), IsEmpty());
    builder.mark_loss(5);
    builder.add(++time, change(self, idle));

    const std::string pages = turns.thin_out(0, builder.take(true));

    EXPECT_THAT(times_in(pages), ElementsAre(1, 2));
    EXPECT_TRUE(PageHeader::read(&pages[PageGeometry{}.page_size], {}).events_lost);
}

}  // namespace
}  // namespace vtrace::agent
