daemon_dependencies = [
  common, tracefs, dependency('libvirt'), dependency('libsystemd'), dependency('pugixml'), dependency('spdlog'),
]

# All but the bus, so that tests can link it.
daemon_lib = static_library('daemon', files(
    'clock/guest_clock.cpp',
    'clock/host_clock.cpp',
    'clock/round_trip.cpp',
    'clock/tsc_offset.cpp',
    'clock/wandering.cpp',
    'config.cpp',
    'guests/boot_capture.cpp',
    'guests/channel_directories.cpp',
    'guests/channel_xml.cpp',
    'guests/domain.cpp',
    'guests/guests.cpp',
    'guests/libvirt.cpp',
    'guests/qemu_process.cpp',
    'guests/setup.cpp',
    'guests/vm.cpp',
    'log.cpp',
    'loop.cpp',
    'service.cpp',
    'session/lifecycle.cpp',
    'session/options.cpp',
    'session/recording.cpp',
    'session/sessions.cpp',
    'session/source.cpp',
    'sources/agent_link.cpp',
    'sources/agent_recording.cpp',
    'sources/guest_source.cpp',
    'sources/guest_watch.cpp',
    'sources/host_source.cpp',
    'sources/lane.cpp',
    'sources/prober.cpp',
    'sources/trace_cmd/description.cpp',
    'sources/trace_cmd/messages.cpp',
    'sources/trace_cmd/page_lanes.cpp',
    'sources/trace_cmd_agent/protocol.cpp',
    'sources/trace_cmd_agent/recording.cpp',
    'sources/trace_cmd_agent/vsock.cpp',
    'sources/vcpu_tracker.cpp',
    'sources/virt_server/protocol.cpp',
    'sources/virt_server/server.cpp',
    'sources/virt_server/source.cpp',
    'sources/xen/xen_source.cpp',
    'sources/xen/xentrace_feed.cpp',
    'sources/xen/xentrace_process.cpp',
    'store/journal.cpp',
    'store/notes.cpp',
    'store/part.cpp',
    'store/retention.cpp',
    'store/seal.cpp',
    'store/seal_pages.cpp',
    'store/spool.cpp',
    'store/spool_layout.cpp',
    'store/store_directory.cpp',
    'store/task_table.cpp',
  ),
  dependencies: daemon_dependencies)
daemon_core = declare_dependency(link_with: daemon_lib, dependencies: daemon_dependencies)

xml2cpp = find_program('sdbus-c++-xml2cpp')
adaptors = []
foreach interface : ['Manager', 'Guest', 'Session']
  adaptors += custom_target(
    input: '../dbus/org.vtrace1.@0@.xml'.format(interface),
    output: interface.to_lower() + '_adaptor.h',
    command: [xml2cpp, '@INPUT@', '--adaptor=@OUTPUT@'])
endforeach

vtraced = executable('vtraced', adaptors, files(
    'bus/authority.cpp',
    'bus/context.cpp',
    'bus/guest_object.cpp',
    'bus/reply.cpp',
    'bus/server.cpp',
    'bus/session_object.cpp',
    'main.cpp',
  ),
  dependencies: [daemon_core, cli11, dependency('sdbus-c++')],
  install: true,
  install_dir: get_option('sbindir'))
