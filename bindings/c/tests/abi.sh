#!/bin/sh
# abi.sh PREFIX: the header, the libraries, and the promise to programs of the first release.
# shellcheck disable=SC2046
set -eu
. bindings/c/tests/common.sh
tests=bindings/c/tests header=$prefix/include/redial.h shared=$prefix/lib/libredial.so

c -std=c99 -fsyntax-only -x c "$header" "$prefix/include/redial_curl.h"
"${CXX:-c++}" -std=c++17 -pedantic -Wall -Wextra -Werror $(pkg-config --cflags redial-curl) -fsyntax-only \
    -x c++ "$header" "$prefix/include/redial_curl.h"
echo "ok the headers are C99 and C++17"

grep -v '^ *//' "$header" | grep -o 'redial_[a-z0-9_]*(' | tr -d '(' | sort > "$out/declared"
nm -D --defined-only -j "$shared" | sort | diff "$out/declared" - ||
    fail "the shared library's exports are not the header's functions"
echo "ok the shared library exports the header's $(wc -l < "$out/declared") functions and no more"

(umask 077 && make -s install DESTDIR="$out/a root" PREFIX="$out/usr" LIBDIR="$out/usr/lib" INCLUDEDIR="$out/usr/include")
packaged="$out/a root$out/usr"
[ ! -e "$out/usr" ] || fail "make install wrote outside DESTDIR"
diff -r --exclude=pkgconfig --exclude=redial-config.cmake "$prefix" "$packaged" || fail "make install left files out of DESTDIR"
[ -z "$(find "$packaged" -type f ! -perm -444)" ] || fail "not everyone can read the installed files"
for name in redial redial-static redial-curl; do
    grep -qx "libdir=$out/usr/lib" "$packaged/lib/pkgconfig/$name.pc" || fail "$name.pc is not for PREFIX"
done
echo "ok make install honours PREFIX and DESTDIR"

c -std=c99 -DPC_VERSION="\"$(pkg-config --modversion redial)\"" -o "$out/abi" $tests/check.c $tests/abi/*.c \
    -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc $(pkg-config --libs redial-static)
memcheck "$out/abi"
valgrind -q --tool=callgrind --compress-strings=no --callgrind-out-file="$out/trace" "$out/abi" > /dev/null
sed -n 's/^fn=\(redial_[a-z0-9_]*\)$/\1/p' "$out/trace" | sort -u | diff "$out/declared" - ||
    fail "the tests don't call every function"
echo "ok the tests ran every function"

# A program that prints each of the first release's constants and fields must print the same under both
# headers. It declares that release's functions too, which fails to compile if one has changed.
released=tests/fixtures/abi-1
{
    printf '#include <redial.h>\n#include <stdio.h>\n'
    awk '/^[a-z].*redial_[a-z0-9_]*\(/ { on = 1 } on { print } /;$/ { on = 0 }' $released/redial.h
    echo 'int main(void) {'
    awk '$1 == "#define" && NF == 3 { printf "printf(\"%s %%d\\n\", %s);\n", $2, $2 }
        /^typedef struct \{/ { count = 0; on = 1; next }
        on && /^\}/ {
            on = 0; type = $2; sub(/;/, "", type)
            for (i = 0; i < count; i++)
                printf "printf(\"%s.%s %%zu %%zu\\n\", offsetof(%s, %s), sizeof ((%s *)0)->%s);\n", type, f[i], type, f[i], type, f[i]
        }
        on { name = $NF; gsub(/[*;]/, "", name); f[count++] = name }' $released/redial.h
    echo '}'
} > "$out/layout.c"
c -std=c99 -I$released -o "$out/layout-released" "$out/layout.c"
c -std=c99 -o "$out/layout" "$out/layout.c"
"$out/layout-released" > "$out/released"
grep -q '^redial_step.short_timeout ' "$out/released" || fail "the released header's fields were not found"
"$out/layout" | diff "$out/released" - || fail "the header has moved a released field or constant"
c -std=c99 -I$released -o "$out/first-sizes" $tests/first_sizes.c $(pkg-config --libs redial)
memcheck "$out/first-sizes"
echo "ok the first release's $(wc -l < "$out/released") fields and constants stand, and its structs are served"

block "Another HTTP client" c > "$out/main.c"
for headers in "$prefix/include" $released; do
    c -std=c99 -I"$headers" -o "$out/main" "$out/main.c" $(pkg-config --libs redial)
    memcheck "$out/main" > "$out/printed"
    block "Another HTTP client" text | diff - "$out/printed" || fail "the program in docs/c.md prints something else"
done
echo "ok the program in docs/c.md runs, built against either header"

readelf -d "$shared" | grep -q "\[$(readlink "$shared")\]" || fail "the shared library has no soname"
strip -o "$out/stripped" "$shared"
size=$(wc -c < "$out/stripped")
[ "$size" -lt 1048576 ] || fail "the shared library is $size bytes stripped, not under 1 MiB"
echo "ok the shared library has a soname, and is $size bytes stripped"
