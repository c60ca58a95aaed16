if not static_programs
  subdir_done()
endif

agent = executable('vtrace-agent',
  files('boot_buffer.cpp', 'conversation.cpp', 'main.cpp', 'own_turns.cpp', 'port.cpp', 'ptp_kvm.cpp',
        'stream.cpp', 'xen_console.cpp'),
  include_directories: root_include,
  cpp_args: header_only_fmt,
  link_with: common_lib,
  dependencies: [
    fmt_headers,
    dependency('libtracefs', static: true, include_type: 'system'),
    dependency('libtraceevent', static: true, include_type: 'system'),
  ],
  # The linker warns of the dlopen in libtraceevent's plug-in loader, before it drops that as unused.
  link_args: ['-static-pie', '-Wl,--gc-sections', '-Wl,--no-fatal-warnings'],
  install: true,
  install_dir: get_option('sbindir'))
meson.add_install_script('sh', '-c', 'install -D "$1" "$MESON_INSTALL_DESTDIR_PREFIX/$2/vtrace-agent"', 'sh', agent,
  agent_copy_directory)
