analyzer_sources = files(
  'analysis/analysis.cpp',
  'analysis/distribution.cpp',
  'analysis/kvm_mapping.cpp',
  'analysis/packet_matcher.cpp',
  'analysis/packets.cpp',
  'analysis/sync_check.cpp',
  'analysis/vcpu_tracker.cpp',
  'events/event.cpp',
  'events/stream.cpp',
  'events/trace.cpp',
  'events/x86_exits.cpp',
  'export/ctf.cpp',
  'export/exporter.cpp',
  'export/html.cpp',
  'export/perfetto.cpp',
  'export/timeline.cpp',
  'merge/alignment.cpp',
  'merge/assignment.cpp',
  'merge/draft.cpp',
  'merge/inference.cpp',
  'merge/merge.cpp',
  'merge/recording.cpp',
  'merge/region.cpp',
  'merge/request.cpp',
  'merge/rewrite.cpp',
  'merge/search.cpp',
  'merge/text_catalog.cpp',
  'merge/text_import.cpp',
  'merge/text_line.cpp',
  'merge/text_reader.cpp',
  'merge/text_shapes.cpp',
  'merge/timeline.cpp',
  'merge/verb.cpp',
  'output/event_text.cpp',
  'output/findings.cpp',
  'output/json.cpp',
  'output/tables.cpp',
  'output/wording.cpp',
  'session/locate.cpp',
  'session/session.cpp',
  'tracedat/clock.cpp',
  'tracedat/container.cpp',
  'tracedat/event_format.cpp',
  'tracedat/file.cpp',
  'tracedat/page_cursor.cpp',
  'tracedat/print_format.cpp',
  'verbs/export.cpp',
  'verbs/print.cpp',
  'verbs/results.cpp',
  'xen/file.cpp',
  'xen/mapping.cpp',
  'xen/records.cpp',
)
configure_file(input: 'export/page_assets.h.in', output: 'page_assets.h', configuration: {
  'html': fs.read('export/page.html'), 'css': fs.read('export/page.css'), 'js': fs.read('export/page.js')})
cpp.has_header('protozero/pbf_writer.hpp', required: true)
analyzer_dependencies = [common, dependency('libzstd'), dependency('zlib')]

# A damaged file can hold any time or count. Sums of those may be wrong, but must not be undefined.
analyzer_lib = static_library('analyzer', analyzer_sources, cpp_args: '-fwrapv', dependencies: analyzer_dependencies)
analyzer = declare_dependency(link_with: analyzer_lib, compile_args: '-fwrapv', dependencies: analyzer_dependencies)

vtrace = executable('vtrace', 'main.cpp', dependencies: [analyzer, cli11], install: true)
