root_include = include_directories('..')

common_sources = files(
  'base/colour.cpp',
  'base/cpu_list.cpp',
  'base/error.cpp',
  'base/file.cpp',
  'base/pager.cpp',
  'base/process.cpp',
  'base/table.cpp',
  'base/text.cpp',
  'base/units.cpp',
  'causes/counter_change.cpp',
  'causes/cpu_holders.cpp',
  'causes/limits.cpp',
  'causes/losses.cpp',
  'causes/units.cpp',
  'format/compressor.cpp',
  'format/event_layout.cpp',
  'format/inventory_file.cpp',
  'format/manifest.cpp',
  'format/ownership.cpp',
  'format/page_builder.cpp',
  'format/time_shift.cpp',
  'format/tracedat_writer.cpp',
  'ftrace/packet_probes.cpp',
  'ftrace/dynamic_probes.cpp',
  'ftrace/event_pattern.cpp',
  'ftrace/metadata.cpp',
  'ftrace/recorder.cpp',
  'ftrace/ring.cpp',
  'ftrace/stack_limits.cpp',
  'ftrace/trace_clock.cpp',
  'ftrace/tracefs.cpp',
  'ftrace/tracer_setup.cpp',
  'ftrace/tracers.cpp',
  'wire/frame.cpp',
  'wire/messages.cpp',
)
# Debian has no static archive of fmt for the agent to link.
header_only_fmt = ['-DFMT_HEADER_ONLY', '-ffunction-sections']
fmt_headers = fmt.partial_dependency(compile_args: true, includes: true)
common_lib = static_library('common', common_sources, include_directories: root_include, cpp_args: header_only_fmt,
  dependencies: [fmt_headers, json, zstd.partial_dependency(includes: true), tracefs.partial_dependency(includes: true)])
common = declare_dependency(link_with: common_lib, include_directories: root_include,
  dependencies: [fmt, json, threads, zstd])
