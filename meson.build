project('vtrace', 'cpp', 'c',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: [
    'cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2', 'prefix=/usr', 'b_pie=true',
  ])

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-DVTRACE_VERSION="@0@"'.format(meson.project_version()),
  '-D_FILE_OFFSET_BITS=64', '-fstack-protector-strong', '-Wshadow', '-Wno-missing-field-initializers',
  language: 'cpp')
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'cpp')
if get_option('buildtype') == 'debugoptimized'
  # Line tables give usable backtraces and profiles at half the build time of full debug information.
  add_project_arguments('-g1', language: 'cpp')
endif
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
endif

fs = import('fs')
threads = dependency('threads')
fmt = dependency('fmt', version: '>= 9')
if fmt.version().version_compare('>= 12.2')
  # From this version on, fmt/core.h has fmt::format only on request.
  add_project_arguments('-DFMT_DEPRECATED_HEAVY_CORE', language: 'cpp')
endif
json = dependency('nlohmann_json')
zstd = dependency('libzstd')
cli11 = dependency('CLI11')
sdbus = dependency('sdbus-c++', version: '>= 1.2')
sdbus = declare_dependency(dependencies: sdbus, compile_args: '-DVTRACE_SDBUS_MAJOR=' + sdbus.version().split('.')[0])
tracefs = dependency('libtracefs', include_type: 'system')

# The agent and the lab's guest programs are static, which the sanitizers' run-time libraries cannot be.
static_programs = get_option('agent') and get_option('b_sanitize') == 'none' and not get_option('fuzz')

# The host keeps a copy of the agent here, for 'vtracectl install-agent'.
agent_copy_directory = get_option('libexecdir') / 'vtrace'

foreach part : ['common', 'agent', 'daemon', 'client', 'analyzer', 'dbus', 'systemd', 'conf', 'man', 'tests']
  subdir(part)
endforeach
