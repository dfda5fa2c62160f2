#!/bin/sh
# projects.sh PREFIX MOCK: new projects outside the checkout, made of the blocks in docs/c.md.
set -eu
. bindings/c/tests/common.sh
start_mock "$2"
# CMake must need neither.
pc_path=$PKG_CONFIG_PATH library_path=$LD_LIBRARY_PATH
unset PKG_CONFIG_PATH LD_LIBRARY_PATH

new_project() {
    mkdir "$out/$1"
    cd "$out/$1"
    block "Another HTTP client" c > main.c
    block "Call an API" c > fetch.c
    block CMake cmake > CMakeLists.txt
}

build() {
    { cmake -B build -DCMAKE_C_FLAGS="-Wall -Wextra -Werror" "$@" && cmake --build build; } > log 2>&1 ||
        fail "$PWD does not build: $(cat log)"
}

check_main() { "$1" > printed && block "Another HTTP client" text | diff - printed; }
check_fetch() { "$@" > printed && block "Call an API" text | diff - printed; }
check_both() {
    check_main build/client || fail "$PWD's main.c went wrong"
    check_fetch build/fetch "$MOCK/v1/fetch" || fail "$PWD's fetch.c went wrong"
}
is_shared() { readelf -d build/client | grep -q libredial; }

new_project by-hand
block "Call an API" sh > commands
by_hand() { PKG_CONFIG_PATH=$pc_path LD_LIBRARY_PATH=$library_path sh -e commands; }
check_fetch by_hand || fail "fetch.c went wrong"
{
    sed '/^int main/,$d' fetch.c
    block "Run many calls at once" c
    sed -n '/^int main/,/redial_curl_request/p' fetch.c
    block "Change a policy or a call" c
    block "Run many calls at once" c 2
    echo '}'
} > many.c
mv many.c fetch.c
[ "$(by_hand)" = "20 of 20 done" ] || fail "the many calls went wrong"
echo "ok the manual's commands build and run its programs"

new_project shared
build -DCMAKE_PREFIX_PATH="$prefix"
check_both
is_shared || fail "find_package did not give the shared library"
new_project static
build -DCMAKE_PREFIX_PATH="$prefix" -DREDIAL_STATIC=ON
check_both
! is_shared || fail "REDIAL_STATIC gave the shared library"
echo "ok find_package gives either library, and the drivers"

make -s -C "$checkout" install SHARED=no PREFIX="$out/first-place" LIBDIR="$out/first-place/lib" \
    INCLUDEDIR="$out/first-place/include"
[ -z "$(find "$out/first-place" -name '*.so*')" ] || fail "SHARED=no installed a shared library"
new_project alone
# shellcheck disable=SC2046
cc main.c -o by-pkg-config $(PKG_CONFIG_PATH=$out/first-place/lib/pkgconfig pkg-config --cflags --libs redial)
check_main ./by-pkg-config || fail "redial.pc is wrong for the static library alone"
mv "$out/first-place" "$out/moved"
build -DCMAKE_PREFIX_PATH="$out/moved"
check_both
echo "ok the static library installs alone, and CMake finds it after a move"

new_project fetched
block CMake cmake 2 | sed "s|<redial's git URL>|file://$checkout|; s|<a commit>|$(git -C "$checkout" rev-parse HEAD)|" > declare.cmake
sed -i -e '/^find_package(redial/{r declare.cmake' -e 'd}' CMakeLists.txt
build
check_both
echo "ok FetchContent builds the library and the drivers"
