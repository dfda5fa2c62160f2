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
    block "A first program" c > main.c
    block "Many calls at once" c > many.c
    block CMake cmake > CMakeLists.txt
}

build() {
    { cmake -B build -DCMAKE_C_FLAGS="-Wall -Wextra -Werror" "$@" && cmake --build build; } > log 2>&1 ||
        fail "$PWD does not build: $(cat log)"
}

check_first() { "$1" > printed && block "A first program" text | diff - printed; }
check_many() { "$@" > printed && block "Many calls at once" text | diff - printed; }
check_both() {
    check_first build/client || fail "$PWD's first program went wrong"
    check_many build/many "$MOCK/v1/fetch" || fail "$PWD's many calls went wrong"
}
is_shared() { readelf -d build/client | grep -q libredial; }

new_project by-hand
block "Many calls at once" sh > commands
check_many env PKG_CONFIG_PATH="$pc_path" LD_LIBRARY_PATH="$library_path" sh -e commands || fail "many.c went wrong"
echo "ok the manual's commands build and run many.c"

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
check_first ./by-pkg-config || fail "redial.pc is wrong for the static library alone"
mv "$out/first-place" "$out/moved"
build -DCMAKE_PREFIX_PATH="$out/moved"
check_both
echo "ok the static library installs alone, and CMake finds it after a move"

new_project fetched
block CMake cmake 2 | sed "s|<redial's git URL>|file://$checkout|; s|<a commit>|$(git -C "$checkout" rev-parse HEAD)|" > fetch
sed -i -e '/^find_package(redial/{r fetch' -e 'd}' CMakeLists.txt
build
check_both
echo "ok FetchContent builds the library and the drivers"
