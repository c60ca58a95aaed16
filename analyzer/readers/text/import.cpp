#include "analyzer/readers/text/import.h"

#include <fmt/core.h>

#include "analyzer/events/counted.h"
#include "analyzer/readers/convert/builder.h"
#include "analyzer/readers/text/catalog.h"
#include "analyzer/readers/text/gaps.h"
#include "common/base/error.h"
#include "common/base/mapped_file.h"
#include "common/base/text.h"

namespace vtrace::trace_text {
namespace {

convert::Outcome import_text(std::string_view text, const std::string& label, int output, convert::Builder builder) {
    TextCatalog catalog;
    const TextReader reader{text, std::bind_front(&TextCatalog::learn, &catalog)};
    if (reader.wrapped) {
        catalog = {};
        std::ignore = reader.read({[&](const TextEvent& event) {
            catalog.learn(event);
            return true;
        }});
    }

    convert::Outcome outcome{reader.resolution, reader.overwritten + reader.missing};
    builder.lacks_beginning = reader.overwritten > 0;
    Gaps gaps{builder, reader.missing > 0};
    const auto add = [&](const TextEvent& event) {
        const auto payload = catalog.encode(event, convert::Builder::largest_event());
        if (!payload) return false;
        gaps.before(event);
        builder.add(event.cpu, event.time, *payload);
        if (event.process > 0) outcome.processes[event.pid] = event.process;
        return true;
    };
    const SkippedLines skipped = reader.read(
        {add, std::bind_front(&convert::Builder::mark_loss, &builder), std::bind_front(&Gaps::damage, &gaps)});
    builder.finish(output,
                   {catalog.formats(), catalog.task_names(), reader.ticks ? "x86-tsc" : "local", reader.cpu_count});

    if (skipped.count > 0) {
        outcome.notes.push_back(fmt::format("Skipped {} of {}; the first is line {}: {}",
                                            counted(skipped.count, "line"), label, skipped.first_number,
                                            printable(skipped.first)));
    }
    builder.add_notes(label, outcome.notes);
    return outcome;
}

convert::Outcome import_file(const convert::Source& source, int output, const convert::ScratchFiles& scratch) {
    return import_text(MappedFile{source.fd}.bytes(), source.path, output, convert::Builder{scratch()});
}

}  // namespace

const convert::Format format{[](const convert::Source& source) { return source.fd >= 0; }, import_file};

}  // namespace vtrace::trace_text
