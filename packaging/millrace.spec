# scripts/package defines millrace_version, and slurm_prefix if Slurm is not from a package.
%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
%global private %{_libdir}/millrace
%global completions %{_datadir}/bash-completion/completions

Name: millrace
Version: %{millrace_version}
Release: 1%{?dist}
Summary: Job-aware data tiering for Slurm and Lustre clusters
License: MIT
Source0: millrace-%{version}.tar.gz
BuildRequires: gcc glibc-static meson >= 0.58
BuildRequires: pkgconfig(expat) pkgconfig(jansson) pkgconfig(libcurl) pkgconfig(libmicrohttpd)
BuildRequires: pkgconfig(libpq) pkgconfig(libxxhash) pkgconfig(libzstd) pkgconfig(munge)
BuildRequires: pkgconfig(openssl) pkgconfig(sqlite3) pkgconfig(yaml-0.1)
BuildRequires: pkgconfig(gmime-3.0) pkgconfig(zlib)
%{!?slurm_prefix:BuildRequires: slurm-devel}
Requires: libcurl%{?_isa}
Suggests: libpq

%description
millrace copies a job's data to the disks of the nodes that Slurm plans to use,
and writes its results back. It also catalogs, archives and releases the files
of a shared file system. This package has the command line.

%package daemon
Summary: Manager, node daemon and mover of millrace
Requires: %{name}%{?_isa} = %{version}-%{release}
Recommends: munge

%description daemon
millraced, the gate for released files on local file systems, a copytool for
Lustre, and their systemd units. It starts none of them.

%package slurm
Summary: Plugins of millrace for Slurm
Requires: %{name}%{?_isa} = %{version}-%{release}

%description slurm
The module for slurmctld's Lua hooks and the SPANK plugin. Only the major
release of Slurm that it was built against will load that.

%package lab
Summary: Virtual clusters for testing storage software

%description lab
millrace-lab boots the cluster that one file describes, with and without a
patch, runs a test there, and says whether the patch mends it.

%package lore
Summary: Search and analysis of a project's mail and history
Requires: libcurl%{?_isa}
Recommends: git-core

%description lore
millrace-lore indexes mailing lists and git repositories. Given an error from
a log it finds who solved it, and it reports what users ask and who answers.

%prep
%setup -q

%build
%{?set_build_flags}
meson setup build --prefix=%{_prefix} --libdir=%{_libdir} --sbindir=%{_sbindir} \
    -Dspank=enabled -Dslurm_prefix='%{?slurm_prefix}' -Dunit_dir=%{_unitdir}
ninja -C build %{?_smp_mflags}

%install
meson install -C build --destdir %{buildroot}
install -d %{buildroot}%{_sysconfdir}/millrace/gate

%files
%license LICENSE
%doc README.md docs
%dir %{_sysconfdir}/millrace
%{_bindir}/millrace
%dir %{private}
%{private}/millrace-worker
%{completions}/millrace
%{_datadir}/millrace
%{_datadir}/zsh/site-functions/_millrace
%{_mandir}/man[15]/*
%exclude %{_mandir}/man[15]/millrace-lab.*
%exclude %{_mandir}/man1/millrace-lore.*

%files daemon
%dir %{_sysconfdir}/millrace/gate
%{_sbindir}/lhsmtool_millrace
%{_sbindir}/millrace-gate
%{_sbindir}/millraced
%{_unitdir}/*.service
%{completions}/lhsmtool_millrace
%{completions}/millrace-gate
%{completions}/millraced
%{_mandir}/man8/*

%files slurm
%{private}/*.so

%files lab
%license LICENSE
%{_bindir}/millrace-lab
%dir %{private}
%{private}/millrace-lab-agent
%{completions}/millrace-lab
%{_mandir}/man[15]/millrace-lab.*

%files lore
%license LICENSE
%{_bindir}/millrace-lore
%{completions}/millrace-lore
%{_mandir}/man1/millrace-lore.*
