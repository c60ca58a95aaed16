"""What is delivered: the Debian packages that the KVM lab installs, and 'meson install'."""
import pytest

from support.commands import ROOT, run

HOST_FILES = {
    "usr/bin/vtrace", "usr/bin/vtracectl", "usr/sbin/vtraced",
    "usr/lib/sysusers.d/vtrace.conf", "usr/lib/tmpfiles.d/vtrace.conf",
    "usr/share/dbus-1/system.d/org.vtrace1.conf", "usr/share/dbus-1/system-services/org.vtrace1.service",
    "usr/share/polkit-1/actions/org.vtrace1.policy", "usr/share/polkit-1/rules.d/60-vtrace.rules",
    "usr/share/bash-completion/completions/vtracectl", "usr/share/bash-completion/completions/vtrace",
    "usr/share/zsh/vendor-completions/_vtrace", "usr/share/vtrace/candidates",
}


def package(name):
    [file] = (ROOT / "dist").glob(f"{name}_*.deb")
    return file


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


@pytest.mark.kvm
def test_lintian_has_no_error_or_warning():
    run("lintian", "--fail-on", "error,warning", package("vtrace"), package("vtrace-agent"))


@pytest.mark.kvm
def test_the_host_package_has_everything_but_the_agent(tmp_path):
    run("dpkg", "-x", package("vtrace"), tmp_path)

    files = files_under(tmp_path)
    assert files >= HOST_FILES | {"lib/systemd/system/vtraced.service", "etc/vtrace/vtraced.json"}
    assert not [file for file in files if "vtrace-agent" in file]


@pytest.mark.kvm
def test_the_agent_package_depends_on_nothing(tmp_path):
    run("dpkg", "-x", package("vtrace-agent"), tmp_path)

    assert run("dpkg", "--field", package("vtrace-agent"), "Depends").stdout.strip() == ""
    assert "NEEDED" not in run("readelf", "--dynamic", tmp_path / "usr/sbin/vtrace-agent").stdout


@pytest.mark.slow
def test_meson_installs_from_a_fresh_clone(tmp_path):
    clone, installed = tmp_path / "clone", tmp_path / "installed"
    run("git", "clone", ROOT, clone)

    run("meson", "setup", "-Dtests=false", "build", cwd=clone)
    run("meson", "install", "-C", "build", "--destdir", installed, cwd=clone, timeout=3600)

    units = {"usr/lib/systemd/system/vtraced.service", "usr/lib/systemd/system/vtrace-agent.service"}
    assert files_under(installed) >= HOST_FILES | units | {"usr/sbin/vtrace-agent"}
    run(installed / "usr/sbin/vtraced", "--check-config", "--config", installed / "usr/share/vtrace/vtraced.json")
