// Turns a trace that came as text into a trace.dat file, so that all else has one kind of input.
#pragma once

#include "analyzer/merge/text_reader.h"

namespace vtrace::merge {

struct TextImport {
    uint64_t resolution = 1;  // of the times
    uint64_t overwritten = 0;
    uint64_t out_of_order = 0;  // events that were given the time of the one before them
    SkippedLines skipped;
};

// Writes the file to `output`. `spool` is an empty file for the pages until they can be put in order of CPU.
TextImport import_text(std::string_view text, int output, int spool);

}  // namespace vtrace::merge
