scdoc = find_program('scdoc')

foreach page : ['vtrace.1', 'vtracectl.1', 'vtraced.8', 'vtrace-agent.8', 'vtraced.json.5', 'org.vtrace1.5']
  custom_target(input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
