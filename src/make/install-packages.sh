#!/bin/sh
# Installs those of the Debian packages named that are missing. Without apt it lists them.
set -eu

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
  echo "This system has no apt. Install its equivalents of these Debian packages:"
  printf '  %s\n' "$@"
  exit 0
fi

# A package that has been renamed provides its old name, as libreadline8t64 does libreadline8.
present=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
  while read -r status names; do [ "$status" != installed ] || printf ' %s,' "$names"; done)
missing=
for package; do
  case $present in
    *" $package "* | *" $package,"*) ;;
    *) missing="$missing $package" ;;
  esac
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing, and sudo is not installed. As root, run:" >&2
    echo "  apt-get update && apt-get install --no-install-recommends$missing" >&2
    exit 1
  fi
  as_root=sudo
fi

echo "Installing:$missing"
# One unreachable source fails the update, though the others may well have the packages.
$as_root apt-get update -qq || echo "apt-get update failed; using the lists at hand" >&2
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
