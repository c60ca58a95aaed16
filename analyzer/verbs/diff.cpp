#include <fmt/core.h>

#include <future>
#include <nlohmann/json.hpp>

#include "analyzer/analyses/registry.h"
#include "analyzer/compare/presentation.h"
#include "analyzer/engine/analysis_run.h"
#include "analyzer/export/diff_page.h"
#include "analyzer/export/exporter.h"
#include "analyzer/export/output_file.h"
#include "analyzer/render/diff.h"
#include "analyzer/render/report_text.h"
#include "analyzer/stream/locate.h"
#include "analyzer/verbs/window.h"
#include "common/base/error.h"

namespace vtrace {
namespace {

// BEFORE or AFTER, analysed.
class Recording {
public:
    Recording(std::string_view label, const std::string& name)
        : label_{label}, session_{open_session(locate_session(name, default_store()))} {}

    // --split ends BEFORE and begins AFTER.
    void analyse(const Arguments& arguments, Time Interval::* split_end) try {
        Interval window = parse_window(session_, arguments);
        if (arguments.split) {
            window.*split_end = std::clamp(parse_time(session_, "--split", *arguments.split), window.begin, window.end);
        }
        if (!arguments.output.empty()) {
            protect_inputs(session_, arguments.output);
            timeline.emplace(session_);
        }
        AnalysisRun run{session_,
                        window,
                        all_analyses(),
                        [](const AnalysisKind&) { return true; },
                        {.tracks = timeline ? &*timeline : nullptr}};
        if (timeline) run.pass().subscribe_to_all([this](const Event& event) { timeline->add_event(event); });
        ActivityObserver activity;
        run.pass().observe(activity);
        report.emplace(run.run());
        if (arguments.split && report->coverage.span().length() == 0) {
            throw Error{Errc::invalid_argument, "--split leaves nothing of it.",
                        "Give a time within the recording, and between --from and --to."};
        }
        require_overlap(*report);
        profile = {report->coverage.span(), report->results.diagnosis, std::move(activity.guests)};
    } catch (const Error& error) {
        throw Error{error.code(), fmt::format("{}, session {}: {}", label_, session_.id, error.what())};
    }

    void add_warnings(DiffResults& results) const {
        for (const std::string& warning : all_warnings(*report))
            results.warnings.push_back(fmt::format("{}: {}", label_, warning));
    }

    [[nodiscard]] const Session& session() const { return session_; }

    std::optional<Report> report;
    Profile profile;
    std::optional<PageTimeline> timeline;

private:
    std::string_view label_;
    Session session_;
};

}  // namespace

int run_diff(const Arguments& arguments) {
    constexpr size_t default_rows = 4;
    if (arguments.after.empty() && !arguments.split) {
        throw Error{Errc::invalid_argument, "There is nothing to compare the session with.",
                    "Name a second session, or give --split the time at which the remedy was applied."};
    }
    Recording before{"BEFORE", arguments.session};
    Recording after{"AFTER", arguments.after.empty() ? arguments.session : arguments.after};
    auto analysing = std::async([&] { after.analyse(arguments, &Interval::begin); });
    before.analyse(arguments, &Interval::end);
    analysing.get();

    const std::vector<GuestChange> guests = compare(before.profile, after.profile);
    DiffReport diff{comparison_results(guests, arguments.top.value_or(default_rows)), *before.report, *after.report};
    if (before.session().id == after.session().id && before.profile.span == after.profile.span &&
        fs::equivalent(before.session().directory, after.session().directory)) {
        diff.warnings.emplace_back(
            "BEFORE and AFTER are the same recording. A guest's name means its latest "
            "session; 'vtracectl sessions' lists the others.");
    }
    before.add_warnings(diff);
    after.add_warnings(diff);
    if (!arguments.output.empty()) {
        OutputFile page{arguments.output};
        write_all(page.fd(), diff_page(diff, *before.timeline, *after.timeline));
        page.commit();
        if (arguments.output == "-") return 0;
    }
    write_all(STDOUT_FILENO, arguments.style == Style::text ? render_diff(diff, arguments.legend)
                                                            : render_diff_json(diff, comparison_json(guests),
                                                                               arguments.style == Style::pretty_json));
    return 0;
}

}  // namespace vtrace
