#!/bin/sh
# The C suite: from the repository's root, run.sh PREFIX MOCK tests the redial that is installed in PREFIX.
# Word splitting is how pkg-config's flags are meant to be passed:
# shellcheck disable=SC2046
set -eu

prefix=$1 mock=$2 tests=bindings/c/tests driver=bindings/c/curl
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
export LD_LIBRARY_PATH="$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export no_proxy=127.0.0.1
header=$prefix/include/redial.h shared=$prefix/lib/libredial.so
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

fail() { echo "FAILED: $*" >&2; exit 1; }
c() { "${CC:-cc}" -pedantic -Wall -Wextra -Werror -g $(pkg-config --cflags redial libcurl) "$@"; }
cxx() { "${CXX:-c++}" -pedantic -Wall -Wextra -Werror $(pkg-config --cflags redial libcurl) "$@"; }
memcheck() { valgrind -q --error-exitcode=99 --leak-check=full "$@"; }

c -std=c99 -fsyntax-only -x c "$header" bindings/c/bench.c
cxx -std=c++17 -fsyntax-only -x c++ "$header" $driver/redial_curl.h
echo "ok the header is C99 and C++17"

grep -v '^ *//' "$header" | grep -o 'redial_[a-z0-9_]*(' | tr -d '(' | sort > "$out/declared"
nm -D --defined-only -j "$shared" | sort | diff "$out/declared" - ||
    fail "the shared library's exports are not the header's functions"
echo "ok the shared library exports the header's $(wc -l < "$out/declared") functions and no more"

readelf -d "$shared" | grep -q "\[$(readlink "$shared")\]" || fail "the shared library has no soname"
strip -o "$out/stripped" "$shared"
size=$(wc -c < "$out/stripped")
[ "$size" -lt 1048576 ] || fail "the shared library is $size bytes stripped, not under 1 MiB"
echo "ok the shared library has a soname, and is $size bytes stripped"

(umask 077 && make -s install DESTDIR="$out/a root" PREFIX="$out/usr" LIBDIR="$out/usr/lib" INCLUDEDIR="$out/usr/include")
packaged="$out/a root$out/usr"
[ ! -e "$out/usr" ] || fail "make install wrote outside DESTDIR"
diff -r --exclude=pkgconfig "$prefix" "$packaged" || fail "make install left files out of DESTDIR"
[ -z "$(find "$packaged" -type f ! -perm -444)" ] || fail "not everyone can read the installed files"
for name in redial redial-static; do
    grep -qx "libdir=$out/usr/lib" "$packaged/lib/pkgconfig/$name.pc" || fail "$name.pc is not for PREFIX"
done
echo "ok make install honours PREFIX and DESTDIR"

# The ABI's tests link the static library, and the driver's the shared one.
c -std=c99 -DPC_VERSION="\"$(pkg-config --modversion redial)\"" -o "$out/abi" \
    $tests/abi.c $tests/calls.c $tests/keys.c $tests/expand.c $tests/misuse.c \
    -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc $(pkg-config --libs redial-static)
memcheck "$out/abi"
valgrind -q --tool=callgrind --compress-strings=no --callgrind-out-file="$out/trace" "$out/abi" > /dev/null
sed -n 's/^fn=\(redial_[a-z0-9_]*\)$/\1/p' "$out/trace" | sort -u | diff "$out/declared" - ||
    fail "the tests don't call every function"
echo "ok the tests ran every function"

c -std=c11 -D_POSIX_C_SOURCE=200809L -pthread -o "$out/curl" $tests/curl.c $tests/mock.c \
    $driver/redial_curl.c $(pkg-config --libs redial libcurl)
memcheck "$out/curl" "$mock"

# The manual's first C block is a whole program, and its first text block is what that prints.
block() { awk -v fence="\`\`\`$1" '$0 == fence { on = 1; next } on && /^```/ { exit } on' docs/c.md; }
block c > "$out/manual.c"
c -std=c99 -o "$out/manual" "$out/manual.c" $(pkg-config --libs redial)
memcheck "$out/manual" > "$out/printed"
block text | diff - "$out/printed" || fail "the program in docs/c.md prints something else"
echo "ok the program in docs/c.md runs"

# The mock lives until its input closes, as it does when this script ends.
mkfifo "$out/input" "$out/output"
"$mock" < "$out/input" > "$out/output" &
exec 3> "$out/input"
read -r base < "$out/output"
c -std=c11 -o "$out/example" $driver/example.c $driver/redial_curl.c $(pkg-config --libs redial libcurl)
export EXPAND_API_KEY=test-key
example() { memcheck "$out/example" "$base/v1/fetch" "{\"url\": \"https://example.com/$1\"}" > "$out/printed" 2>&1; }
example busy-once || fail "the example was not retried: $(cat "$out/printed")"
grep -q markdown "$out/printed" || fail "the example printed no answer"
example blocked || status=$?
[ "${status-}" = 1 ] || fail "the example did not end cleanly on a 403: $(cat "$out/printed")"
grep -q FetchBlocked "$out/printed" || fail "the example did not explain the 403"
echo "ok the example fetches, and explains a refusal"
