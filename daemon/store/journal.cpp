#include "daemon/store/journal.h"

#include "common/base/json_fields.h"
#include "common/base/text.h"

namespace vtrace::daemon {

Journal read_journal(const fs::path& session) {
    Journal journal;
    const std::string text = try_read_file(session / ".journal").value_or("");
    for (const std::string_view line : split(text, "\n")) {
        if (nlohmann::json::accept(line)) journal = fields_from_text<Journal>(line);
    }
    return journal;
}

void append_journal(const fs::path& session, const Journal& journal) {
    const Fd file = open_file(session / ".journal", O_WRONLY | O_CREAT | O_APPEND);
    // The line end comes first, to part this line from a torn one.
    write_all(file.get(), "\n" + fields_to_text(journal));
    check(::fdatasync(file.get()), "write the session's journal");
}

}  // namespace vtrace::daemon
