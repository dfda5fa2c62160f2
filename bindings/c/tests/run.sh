#!/bin/sh
# The C suite: run.sh PREFIX MOCK tests the copy of redial that is installed in PREFIX.
# Word splitting is how pkg-config's flags are meant to be passed:
# shellcheck disable=SC2046
set -eu

prefix=$1 mock=$2
cd "$(dirname "$0")"
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
export LD_LIBRARY_PATH="$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
header=$prefix/include/redial.h shared=$prefix/lib/libredial.so
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

fail() { echo "FAILED: $*" >&2; exit 1; }
c() { "${CC:-cc}" -pedantic -Wall -Wextra -Werror -g $(pkg-config --cflags redial libcurl) "$@"; }
cxx() { "${CXX:-c++}" -pedantic -Wall -Wextra -Werror $(pkg-config --cflags redial libcurl) "$@"; }
memcheck() { valgrind -q --error-exitcode=1 --leak-check=full "$@"; }

c -std=c99 -fsyntax-only -x c "$header"
cxx -std=c++17 -fsyntax-only -x c++ "$header" ../curl/redial_curl.h
echo "ok the header is C99 and C++17"

grep -v '^ *//' "$header" | grep -o 'redial_[a-z_]*(' | tr -d '(' | sort > "$out/declared"
nm -D --defined-only -j "$shared" | sort | diff "$out/declared" - ||
    fail "the shared library's exports are not the header's functions"
echo "ok the shared library exports the header's $(wc -l < "$out/declared") functions and no more"

readelf -d "$shared" | grep -q "\[$(readlink "$shared")\]" || fail "the shared library has no soname"
strip -o "$out/stripped" "$shared"
size=$(wc -c < "$out/stripped")
[ "$size" -lt 1048576 ] || fail "the shared library is $size bytes stripped, not under 1 MiB"
echo "ok the shared library has a soname, and is $size bytes stripped"

# The ABI's tests link the static library, and the driver's the shared one.
c -std=c99 -DPC_VERSION="\"$(pkg-config --modversion redial)\"" -r -o "$out/abi.o" \
    abi.c calls.c keys.c expand.c misuse.c
nm -u -j "$out/abi.o" | grep '^redial_' | sort | diff "$out/declared" - ||
    fail "the tests don't call every function"
c -o "$out/abi" "$out/abi.o" -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc \
    $(pkg-config --libs redial-static)
memcheck "$out/abi"

c -std=c11 -o "$out/example" ../curl/example.c ../curl/redial_curl.c $(pkg-config --libs redial libcurl)
c -std=c11 -D_POSIX_C_SOURCE=200809L -pthread -o "$out/curl" curl.c mock.c ../curl/redial_curl.c \
    $(pkg-config --libs redial libcurl)
memcheck "$out/curl" "$mock"
