client_dependencies = [common, cli11, sdbus, dependency('libsystemd')]
client_bus = static_library('client-bus', files('bus.cpp', 'password_agent.cpp', 'properties.cpp'),
  dependencies: client_dependencies)

top_sources = files('top.cpp', 'top_screen.cpp', 'top_table.cpp', 'top_view.cpp')
vtracectl = executable('vtracectl', top_sources,
  files('guest_verbs.cpp', 'main.cpp', 'record.cpp', 'session_text.cpp', 'session_verbs.cpp', 'watch_verbs.cpp'),
  link_with: client_bus,
  dependencies: [client_dependencies, dependency('ncursesw')],
  install: true)

executable('vtrace-exporter', files('exporter/http.cpp', 'exporter/main.cpp', 'exporter/server.cpp'),
  link_with: client_bus,
  dependencies: client_dependencies,
  install: true,
  install_dir: get_option('sbindir'))
