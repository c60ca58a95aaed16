#include <fmt/core.h>

#include "analyzer/export/exporter.h"
#include "analyzer/verbs/verbs.h"
#include "common/base/error.h"

namespace vtrace {
namespace {

std::string format_for(const Arguments& arguments) {
    if (!arguments.format.empty()) return arguments.format;
    const std::string extension = fs::path{arguments.output}.extension();
    if (extension == ".html" || extension == ".htm") return "html";
    if (extension == ".pftrace" || extension == ".perfetto-trace" || extension == ".perfetto") return "perfetto";
    if (extension == ".ctf") return "ctf";
    throw Error{Errc::invalid_argument, fmt::format("The name '{}' does not tell the format.", arguments.output),
                "Add --format perfetto, ctf or html."};
}

void protect_inputs(const Session& session, const fs::path& output) {
    std::vector<std::string> inputs{std::string{manifest_name}};
    for (const Machine& machine : session.machines) inputs.push_back(machine.file);
    for (const std::string& input : inputs) {
        std::error_code absent;
        if (input.empty() || !fs::equivalent(session.directory / input, output, absent)) continue;
        throw Error{Errc::invalid_argument, fmt::format("{} is part of the session.", output.string()),
                    "Choose another name for the export."};
    }
}

}  // namespace

int run_export(const Session& session, const Arguments& arguments) {
    const std::string format = format_for(arguments);
    protect_inputs(session, arguments.output);
    const auto make = format == "ctf"    ? make_ctf_exporter
                      : format == "html" ? make_html_exporter
                                         : make_perfetto_exporter;
    for (const std::string& warning : export_session(session, *make(arguments.output))) print_error("vtrace", warning);
    return 0;
}

}  // namespace vtrace
