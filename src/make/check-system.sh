#!/bin/sh
# check-system.sh LUA CC [FLAG...]: refuses a system that ranklab would build on and misbehave, or
# fail to build on with no clear reason.
set -u

refuse() {
  echo "ranklab needs $1." >&2
  [ $# = 1 ] || echo "$2; see docs/installing.md." >&2
  exit 1
}

lua=$1
shift
holds() { # HEADER CONDITION COMPILER...
  source="#include <$1>\n#if !($2)\n#error\n#endif\n"
  shift 2
  printf "$source" | "$@" -E -x c - >/dev/null 2>&1
}

holds stddef.h 1 "$@" || refuse "a C compiler, and $1 does not run" "Run make setup, or set CC"
holds stddef.h __linux__ "$@" || refuse Linux
holds features.h '__GLIBC__ * 100 + __GLIBC_MINOR__ >= 234' "$@" || refuse "glibc 2.34 or later"

version=$("$lua" -v 2>&1 | cut -d ' ' -f 1-2)
case $version in
  "Lua 5.4."[4-9] | "Lua 5.4."[1-9][0-9]) ;;
  "Lua "*) refuse "Lua 5.4.4 or a later 5.4, but $lua is $version" "Set LUA to its interpreter" ;;
  *) refuse "Lua 5.4, and $lua does not run" "Run make setup, or set LUA to its interpreter" ;;
esac
holds lua.h 'LUA_VERSION_RELEASE_NUM >= 50404 && LUA_VERSION_RELEASE_NUM < 50500' "$@" ||
  refuse "the headers of Lua 5.4.4 or a later 5.4" "Run make setup, or set LUA_CFLAGS=-IFOLDER"
