peers_tests = executable('peers-tests', 'trace_cmd_test.cpp', dependencies: [daemon_core, gtest])
test('peers', peers_tests, timeout: 300)
