# 'rpmbuild --with agent' also builds the guest agent. It is static, so it needs archives of libtracefs and
# libtraceevent, which not every distribution packages.
%bcond_with agent
%bcond_without check

# Only those who read LTTng's traces need libbabeltrace2, so it is recommended.
%global __requires_exclude ^libbabeltrace2[.]so

Name:           vtrace
Version:        0.3.0
Release:        1%{?dist}
Summary:        Record a host and its virtual machines on one timeline
License:        MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc-c++
BuildRequires:  meson >= 1.0
BuildRequires:  scdoc
BuildRequires:  systemd-rpm-macros
BuildRequires:  protozero-devel
BuildRequires:  /usr/bin/sdbus-c++-xml2cpp
BuildRequires:  pkgconfig(CLI11)
BuildRequires:  pkgconfig(babeltrace2)
BuildRequires:  pkgconfig(fmt) >= 9
BuildRequires:  pkgconfig(liblzma)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libtracefs)
BuildRequires:  pkgconfig(libvirt)
BuildRequires:  pkgconfig(libzstd)
BuildRequires:  pkgconfig(ncursesw)
BuildRequires:  pkgconfig(nlohmann_json)
BuildRequires:  pkgconfig(pugixml)
BuildRequires:  pkgconfig(sdbus-c++) >= 1.2
BuildRequires:  pkgconfig(spdlog)
BuildRequires:  pkgconfig(zlib)
%if %{with agent}
BuildRequires:  glibc-static
BuildRequires:  libstdc++-static
%endif
%if %{with check}
BuildRequires:  pkgconfig(gmock)
BuildRequires:  pkgconfig(gtest)
BuildRequires:  trace-cmd
%endif

Requires:       dbus
Requires:       /usr/bin/kill
Recommends:     libbabeltrace2
Recommends:     polkit
Recommends:     trace-cmd

%description
vtrace records the kernel events of a libvirt host and its guests together and
synchronises their clocks, to show what the host was doing while a guest was
slow. The recordings open in trace-cmd and KernelShark.

This package is for the host. It holds the service vtraced, its client
vtracectl and the analyser vtrace.

%if %{with agent}
%package agent
Summary:        Guest agent that sends kernel events to a vtrace host
License:        MIT AND LGPL-2.1-only AND LGPL-2.1-or-later

%description agent
This package is for guests. It holds one static program, which starts when the
host adds its virtio-serial port and records only when the host asks.
%endif

%prep
%autosetup

%build
%meson -Dagent=%{?with_agent:true}%{!?with_agent:false} -Dtests=%{?with_check:true}%{!?with_check:false}
%meson_build

%install
%meson_install
install -D -m 644 conf/vtraced.json %{buildroot}%{_sysconfdir}/vtrace/vtraced.json
mv %{buildroot}%{_datadir}/zsh/vendor-completions %{buildroot}%{_datadir}/zsh/site-functions

%if %{with check}
%check
%meson_test
%endif

%post
systemd-sysusers vtrace.conf || :
systemd-tmpfiles --create vtrace.conf || :
%systemd_post vtraced.service

%preun
%systemd_preun vtraced.service vtrace-exporter.socket vtrace-exporter.service

%postun
%systemd_postun_with_restart vtraced.service vtrace-exporter.service

%files
%license debian/copyright
%doc README.md CHANGELOG.md
%dir %{_sysconfdir}/vtrace
%config(noreplace) %{_sysconfdir}/vtrace/vtraced.json
%{_bindir}/vtrace
%{_bindir}/vtracectl
%{_sbindir}/vtraced
%{_sbindir}/vtrace-exporter
%dir %{_libexecdir}/vtrace
%{_libexecdir}/vtrace/vtrace-ctf
%if %{with agent}
%{_libexecdir}/vtrace/vtrace-agent
%endif
%{_unitdir}/vtraced.service
%{_unitdir}/vtrace-exporter.*
%{_sysusersdir}/vtrace.conf
%{_tmpfilesdir}/vtrace.conf
%{_datadir}/vtrace/
%{_datadir}/dbus-1/*/org.vtrace1.*
%{_datadir}/polkit-1/actions/org.vtrace1.policy
%{_datadir}/polkit-1/rules.d/60-vtrace.rules
%{_datadir}/bash-completion/completions/vtrace*
%{_datadir}/zsh/site-functions/_vtrace
%{_mandir}/man[15]/*vtrace*
%{_mandir}/man8/vtraced.8*
%{_mandir}/man8/vtrace-exporter.8*

%if %{with agent}
%preun agent
%systemd_preun vtrace-agent.service

%postun agent
%systemd_postun_with_restart vtrace-agent.service

%files agent
%license debian/copyright
%{_sbindir}/vtrace-agent
%{_unitdir}/vtrace-agent.service
%{_udevrulesdir}/70-vtrace-agent.rules
%{_mandir}/man8/vtrace-agent.8*
%endif
