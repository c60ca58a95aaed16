#include <zlib.h>

#include "analyzer/readers/tracedat/event_format.h"
#include "analyzer/readers/tracedat/file.h"
#include "analyzer/render/event_text.h"
#include "tests/unit/analyzer/scene.h"

namespace vtrace::synthetic {
namespace {

using namespace testing;

std::vector<std::string> lines_of(const Session& session) {
    std::vector<std::string> lines;
    EventStream stream = session.events();
    while (const Event* event = stream.next())
        append_event_line(lines.emplace_back(), *event, session.machines[event->machine], 8);
    return lines;
}

class Reader : public Scene {
protected:
    static constexpr size_t first_page = 65536;
    static constexpr size_t events_per_page = 101;

    // Ten pages on CPU 0.
    void record() {
        for (size_t number = 0; number < 10 * events_per_page; ++number) host.wake(0, 1000 + number, 1, {"sh", 2}, 0);
        intact = lines_of(open());
    }
    void overwrite(uint64_t offset, uint64_t value) const {
        write_at(open_file(directory / "trace.dat", O_WRONLY).get(), Encoder{}.put<uint64_t>(value).bytes, offset);
    }
    void expect_one_page_missing(const std::string& problem) {
        std::vector<std::string> lines = lines_of(open());
        EXPECT_EQ(
            std::erase_if(lines, [](const std::string& line) { return line.find("lost_events") != std::string::npos; }),
            1);
        intact.erase(intact.begin() + 3 * events_per_page, intact.begin() + 4 * events_per_page);
        EXPECT_EQ(lines, intact);
        EXPECT_THAT(session->problems(), ElementsAre(HasSubstr(problem)));
    }

    std::vector<std::string> intact;
};

TEST_F(Reader, ReadingAheadGivesTheSameEventsAndTheSameEnds) {
    TraceFile& early = recording.add_guest("early", {1000});
    TraceFile& late = recording.add_guest("late", {1001});
    for (uint64_t time = 1000; time < 101'000; ++time) {
        host.wake(time % 2, time, 1, {"sh", static_cast<int32_t>(time)}, 0);
        if (time < 70'000) early.wake(0, time, 1, {"sh", 2}, 0);
        if (time > 90'000) late.wake(0, time + 5, 1, {"sh", 3}, 0);
    }
    const auto read = [this](bool ahead) {
        for (const Machine& machine : open().machines) machine.trace->may_read_ahead = ahead;
        std::vector<std::tuple<Time, uint32_t, std::string, bool, bool, bool>> seen;
        EventStream stream = session->events();
        while (const Event* event = stream.next()) {
            seen.emplace_back(event->time, event->machine, event->data, stream.has_more(0), stream.has_more(1),
                              stream.has_more(2));
        }
        EXPECT_FALSE(stream.next() || stream.has_more(0) || stream.has_more(1) || stream.has_more(2));
        return seen;
    };

    const auto plain = read(false);

    EXPECT_EQ(plain.size(), 179'999U);
    EXPECT_TRUE(read(true) == plain);
}

TEST_F(Reader, APageWithABadLengthCostsOnlyThatPage) {
    record();
    overwrite(first_page + 3 * 4096 + 8, 1 << 20);
    expect_one_page_missing("impossible length or time");
}

TEST_F(Reader, APageWithABadTimeCostsOnlyThatPage) {
    record();
    overwrite(first_page + 3 * 4096, uint64_t{1} << 50);
    expect_one_page_missing("impossible length or time");
}

TEST_F(Reader, AnEventWithABadLengthCostsOnlyItsPage) {
    record();
    overwrite(first_page + 3 * 4096 + 16, uint64_t{0xffffffff} << 32);
    expect_one_page_missing("Events with impossible lengths");
}

TEST_F(Reader, AFileThatLostItsIndexStillGivesItsEvents) {
    record();
    fs::resize_file(directory / "trace.dat", fs::file_size(directory / "trace.dat") - 200);

    EXPECT_EQ(lines_of(open()), intact);
    EXPECT_THAT(session->problems(), Contains(HasSubstr("recovered without the index")));
}

TEST_F(Reader, AnUnreadableGuestCostsOnlyItsOwnEvents) {
    recording.add_guest("guest1", {500}).wake(0, 5, 1, {"sh", 2}, 0);
    record();
    fs::resize_file(directory / "trace-guest1.dat", 20);

    EXPECT_THAT(lines_of(open()), SizeIs(intact.size() - 1));
    EXPECT_THAT(session->problems(), ElementsAre(HasSubstr("trace-guest1.dat is left out")));
}

// Debian's trace-cmd cannot write zlib, so the file is put together here.
TEST_F(Reader, ZlibGivesTheSameEvents) {
    record();
    const tracedat::Container plain{directory / "trace.dat"};
    const auto packed = [](std::string_view bytes) {
        std::string frame(::compressBound(bytes.size()), '\0');
        uLongf size = frame.size();
        ::compress(reinterpret_cast<Bytef*>(frame.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()),
                   bytes.size());
        return Encoder{}.put<uint32_t>(size).put<uint32_t>(bytes.size()).raw(frame.substr(0, size)).bytes;
    };
    Encoder file;
    file.raw(tracedat::magic)
        .c_string("7")
        .put<uint8_t>(0)
        .put<uint8_t>(8)
        .put<uint32_t>(4096)
        .c_string("zlib")
        .c_string("")
        .put<uint64_t>(0);
    const auto section = [&](uint16_t id, bool compressed, const std::string& bytes) {
        const uint64_t at = file.bytes.size();
        file.put<uint16_t>(id).put<uint16_t>(compressed).put<uint32_t>(0).put<uint64_t>(bytes.size()).raw(bytes);
        return at;
    };
    const std::string pages = read_file(plain.path).substr(first_page, 10 * 4096);
    const std::string chunks =
        Encoder{}.put<uint32_t>(2).raw(packed(pages.substr(0, 4096))).raw(packed(pages.substr(4096))).bytes;
    const uint64_t formats = section(18, true, packed(plain.block(tracedat::Section::event_formats)));
    const uint64_t data = section(3, true, chunks);
    Encoder buffer;
    buffer.put<uint64_t>(data).c_string("").c_string("mono").put<uint32_t>(4096).put<uint32_t>(1);
    buffer.put<uint32_t>(0).put<uint64_t>(data + 16).put<uint64_t>(chunks.size());
    Encoder options;
    options.put<uint16_t>(18).put<uint32_t>(8).put<uint64_t>(formats);
    options.put<uint16_t>(3)
        .put<uint32_t>(buffer.bytes.size())
        .raw(buffer.bytes)
        .put<uint16_t>(0)
        .put<uint32_t>(8)
        .put<uint64_t>(0);
    const uint64_t options_at = section(0, false, options.bytes);
    store(&file.bytes[24], options_at);
    replace_file(plain.path, file.bytes);

    EXPECT_EQ(lines_of(open()), intact);
}

TEST_F(Reader, ABigEndian32BitKernelGivesTheSameEvents) {
    SessionBuilder other{directory / "other", {8192, 4, std::endian::big}};
    for (TraceFile* file : {&host, &other.host()}) {
        file->switch_task(0, 1000, {"a", 70000}, sleeping, {"b", 2});
        file->lose(0, 7);
        file->exit(0, 9'000'000'000, {"b", 2}, npf_exit);
        file->enter(0, 19'000'000'000, {"b", 2});
    }
    other.finish();

    EXPECT_THAT(lines_of(open()), ElementsAre(HasSubstr("prev_pid=70000 prev_prio=120 prev_state=S"),
                                              HasSubstr("count=7 until=9.000000000"), HasSubstr("exit_reason=npf"),
                                              HasSubstr("19.000000000")));
    EXPECT_EQ(lines_of(open_session(directory / "other")), lines_of(open()));
}

TEST(Clock, FollowsTheStockReadersArithmetic) {
    constexpr uint64_t second = 1'000'000'000;
    const auto corrections = [](bool interpolate) {
        const tracedat::Clock clock{
            .shift = {interpolate, {{{10 * second, 1000}, {20 * second, 2000}, {30 * second, 4000}}}}};
        tracedat::CpuClock convert{clock, 0, true};
        std::vector<Time> all;
        for (uint64_t time = 5 * second; time <= 35 * second; time += 5 * second) all.push_back(convert(time) - time);
        return all;
    };
    EXPECT_THAT(corrections(true), ElementsAre(501, 1000, 1500, 2000, 3000, 4000, 5000));
    EXPECT_THAT(corrections(false), ElementsAre(1000, 1000, 1000, 2000, 2000, 2000, 2000));
}

TEST(EventFormat, ReadsEveryKindOfField) {
    const auto format = tracedat::parse_event_format("test",
                                                     "name: kinds\nID: 7\nformat:\n"
                                                     "\tfield:__data_loc char[] path;\toffset:0;\tsize:4;\tsigned:1;\n"
                                                     "\tfield:__rel_loc char[] near;\toffset:4;\tsize:4;\tsigned:1;\n"
                                                     "\tfield:u16 ports[2];\toffset:8;\tsize:4;\tsigned:0;\n"
                                                     "\tfield:gfp_t flags;\toffset:12;\tsize:4;\tsigned:0;\n"
                                                     "\tfield:void * beyond;\toffset:900;\tsize:8;\tsigned:0;\n"
                                                     "\tfield:char buf[];\toffset:19;\tsize:0;\tsigned:1;\n"
                                                     R"x(
print fmt: "%s %ps", __print_flags(REC->flags, "|", {(unsigned long)((( gfp_t)0x1u) | (1 << 1)), "A" "B"}, {8, "C"}), (void *)REC->beyond)x",
                                                     std::endian::little, 8);
    const std::string data = Encoder{}
                                 .put<uint32_t>(3 << 16 | 16)
                                 .put<uint32_t>(3 << 16 | 11)
                                 .put<uint16_t>(80)
                                 .put<uint16_t>(443)
                                 .put<uint32_t>(11)
                                 .c_string("/a")
                                 .c_string("hi")
                                 .bytes;
    const EventType& type = format.value().type;

    EXPECT_EQ(type.field("path").text(data), "/a");
    EXPECT_EQ(type.field("near").text(data), "hi");
    EXPECT_EQ(type.field("buf").text(data), "hi");
    EXPECT_THAT(type.field("ports").elements(data), ElementsAre(80, 443));
    EXPECT_EQ(type.value_name(type.field("flags"), data), "AB|C");
    EXPECT_EQ(type.field("beyond").number(data), 0);
    EXPECT_EQ(type.field("beyond").style, Field::Style::symbol);
}

}  // namespace
}  // namespace vtrace::synthetic
