# shellcheck shell=sh
# Installs the package files that the lab file names.

cd /var/lib/millrace-lab/packages || exit
set -- ./*.deb
[ ! -e "$1" ] || DEBIAN_FRONTEND=noninteractive dpkg --force-unsafe-io --install "$@"
set -- ./*.rpm
[ ! -e "$1" ] || rpm --upgrade --oldpackage --replacepkgs "$@"
