#include <random>

#include "daemon/session/lifecycle.h"
#include "daemon/store/retention.h"
#include "tests/unit/support.h"

namespace vtrace::daemon {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Action = Lifecycle::Action;
using State = Lifecycle::State;

constexpr size_t host = 0;

Lifecycle recording_two_guests() {
    Lifecycle session{{true, false, false}};
    session.begin();
    for (const size_t source : {0, 1, 2}) session.source_recording(source);
    return session;
}

TEST(Lifecycle, StartsTheHostFirstAndRecordsOnlyWhenAllDo) {
    Lifecycle session{{true, false, false}};
    EXPECT_THAT(session.begin(), ElementsAre(Action{Action::go, host}));
    EXPECT_THAT(session.source_recording(host), ElementsAre(Action{Action::go, 1}, Action{Action::go, 2}));
    session.source_recording(2);
    EXPECT_EQ(session.state(), State::starting);
    session.source_recording(1);
    EXPECT_EQ(session.state(), State::recording);
}

TEST(Lifecycle, StopsTheHostLastAndThenSeals) {
    Lifecycle session = recording_two_guests();
    EXPECT_THAT(session.stop_requested(), ElementsAre(Action{Action::stop, 1}, Action{Action::stop, 2}));
    EXPECT_THAT(session.stop_requested(), IsEmpty());
    EXPECT_THAT(session.source_ended(1), IsEmpty());
    EXPECT_THAT(session.source_ended(2), ElementsAre(Action{Action::stop, host}));
    EXPECT_THAT(session.source_ended(host), ElementsAre(Action{Action::seal}));
}

TEST(Lifecycle, GoesOnUntilItsLastGuestIsGone) {
    Lifecycle session = recording_two_guests();
    EXPECT_THAT(session.source_ended(2), IsEmpty());
    EXPECT_EQ(session.state(), State::recording);
    EXPECT_THAT(session.source_ended(1), ElementsAre(Action{Action::stop, host}));
}

TEST(Lifecycle, UndoesEverythingWhenOneMachineCannotStart) {
    Lifecycle session{{true, false, false}};
    session.begin();
    EXPECT_THAT(session.source_ended(1), ElementsAre(Action{Action::abort, 2}, Action{Action::abort, host}));
    session.source_ended(host);
    EXPECT_THAT(session.source_ended(2), ElementsAre(Action{Action::discard}));
}

TEST(Lifecycle, EndsExactlyOnceAndKeepsWhateverWasRecordingInAnyOrderOfEvents) {
    for (unsigned seed = 0; seed < 2000; ++seed) {
        std::mt19937 random{seed};
        Lifecycle session{{seed % 2 == 0, false, false}};
        Lifecycle::Actions all = session.begin();
        bool recorded = false;
        while (session.is_active(0) || session.is_active(1) || session.is_active(2)) {
            const auto event = random() % 12;
            const auto actions = event == 0   ? session.stop_requested()
                                 : event == 1 ? session.source_ended(random() % 3)
                                              : session.source_recording(random() % 3);
            all.insert(all.end(), actions.begin(), actions.end());
            recorded |= session.state() == State::recording;
        }
        ASSERT_EQ(std::ranges::count(all, Action{Action::seal}), recorded ? 1 : 0) << "seed " << seed;
        ASSERT_EQ(std::ranges::count(all, Action{Action::discard}), recorded ? 0 : 1) << "seed " << seed;
    }
}

const std::vector<StoredSession> stored{{"m1", "a", 100, false},
                                        {"b1", "b", 50, true},
                                        {"m2", "a", 300, false},
                                        {"a1", "a", 50, true},
                                        {"a2", "a", 50, true}};

TEST(Retention, PrunesNothingWhileThereIsRoom) {
    EXPECT_THAT(sessions_to_prune(stored, {550, 10000, 10000, 100, 10}, {"a", true, 10, 100}), IsEmpty());
}

TEST(Retention, AGuestPaysWithItsOwnOldestAutomaticSessionsFirst) {
    EXPECT_THAT(sessions_to_prune(stored, {550, 10000, 10000, 100, 2}, {"a", true, 10, 100}), ElementsAre("a1"));
    EXPECT_THAT(sessions_to_prune(stored, {550, 600, 10000, 100, 10}, {"a", true, 10, 150}), ElementsAre("a1", "a2"));
}

TEST(Retention, MakesRoomForAManualSessionButNeverAtTheCostOfAnother) {
    EXPECT_THAT(sessions_to_prune(stored, {550, 560, 10000, 100, 10}, {"a", false, 10, 1000}),
                ElementsAre("b1", "a1", "a2"));
    EXPECT_THAT(complaint_of([] { sessions_to_prune(stored, {550, 405, 10000, 100, 10}, {"a", false, 10, 10}); }),
                HasSubstr("vtracectl remove m2"));
    EXPECT_THAT(complaint_of([] { sessions_to_prune(stored, {550, 10000, 100, 1000, 10}, {"a", false, 10, 10}); }),
                HasSubstr("store.min_free"));
}

}  // namespace
}  // namespace vtrace::daemon
