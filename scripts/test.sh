# shellcheck shell=bash disable=SC2154  # root and build come from common.sh
# ./dev test.

test_unit() {
    dev_build
    meson test -C "$build" --no-rebuild --print-errorlogs --timeout-multiplier 4
}

# Debian 12's default clang is too old for this C++.
test_clang() {
    local out=$root/build-clang version=''
    [[ $(native_release) != 12 ]] || version=-19
    need_packages "clang$version"
    CC=clang$version CXX=clang++$version configure "$out" -Dwerror=true -Doptimization=0 -Ddebug=false
    compile "$out"
    meson test -C "$out" --no-rebuild --print-errorlogs --timeout-multiplier 10
}

test_sanitize() {
    local out=$root/build-sanitize threads=$root/build-threads quick=(-Db_lundef=false -Doptimization=0 -Ddebug=false)
    configure "$out" -Db_sanitize=address,undefined "${quick[@]}"
    compile "$out" meson-test-prereq daemon/vtraced client/vtracectl analyzer/vtrace
    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
        meson test -C "$out" --no-rebuild --print-errorlogs --timeout-multiplier 10
    configure "$threads" -Db_sanitize=thread "${quick[@]}"
    compile "$threads" daemon/vtraced
    build_for_lab flat
    compile "$build" tests/lab/pidfd.so tests/synthetic/make-session
    run_pytest -m sanitized "$@"
}

run_pytest() { (cd "$root" && /usr/bin/python3 -m pytest "$@"); }

# The flat stage also holds the system tests that need no lab.
test_flat() {
    build_for_lab flat
    run_pytest -m 'not kvm and not debian13 and not arm64 and not xen and not sanitized and not perfetto' "$@"
}

test_perfetto() {
    need_packages test
    dev_build analyzer/vtrace tests/synthetic/make-session
    run_pytest -m perfetto --all "$@"
}

test_kvm() {
    local name=kvm${kvm_release:+-$kvm_release}${kvm_modular:+-modular}
    build_for_lab flat
    build_for_lab "$name"
    run_pytest -m kvm --kvm-lab "$name" "$@"
}

test_debian13() {
    build_for_lab kvm-13
    run_pytest -m debian13 "$@"
}

test_arm64() {
    build_for_lab kvm-arm64
    dev_build analyzer/vtrace
    run_pytest -m arm64 --all "$@"
}

test_xen() {
    build_for_lab xen
    run_pytest -m xen --all "$@"
}

dev_test() {
    local stages=() stage options=() kvm_release='' kvm_modular=''
    while (($#)); do
        case $1 in
        --all) options+=(--all) ;;
        --release) kvm_release=${2:-?} && shift $(($# > 1)) ;;
        --modular) kvm_modular=true ;;
        unit | clang | sanitize | flat | perfetto | kvm | debian13 | arm64 | xen) stages+=("$1") ;;
        --) shift && break ;;
        *) bad_usage "Unknown test stage '$1'." ;;
        esac
        shift
    done
    ((${#stages[@]})) || stages=(unit flat kvm ${options:+perfetto debian13 clang sanitize arm64 xen})
    if [[ ${stages[*]} =~ flat|kvm|debian13|arm64|xen|sanitize ]]; then
        need_root "Testing in the labs (unlike './dev test unit')"
        need_packages test
    fi
    for stage in "${stages[@]}"; do
        say "== $stage tests"
        "test_$stage" "${options[@]}" "$@"
    done
}
