if not get_option('tests')
  subdir_done()
endif

gtest = [dependency('gtest', main: true), dependency('gmock')]
test_data = '-DVTRACE_TEST_DATA="@0@"'.format(meson.current_source_dir() / 'data')

foreach part : ['synthetic', 'unit', 'unit/analyzer', 'unit/peers', 'fuzz', 'lab', 'bench']
  subdir(part)
endforeach
