#!/bin/sh
# cross.sh TRIPLE...: installs the static library for each target, and looks inside. Nothing is linked or run.
set -eu
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
fail() { echo "FAILED: $*" >&2; exit 1; }

for triple; do
    case $triple in
    *-apple-*) archive=libredial.a symbol=_redial_call_start format=Mach-O ;;
    *-windows-msvc) archive=redial.lib symbol=redial_call_start format=COFF ;;
    *) fail "no check is written for $triple" ;;
    esac
    make -s install RUST_TARGET="$triple" PREFIX="$out/$triple"
    cd "$out/$triple"
    tools=$(rustc --print sysroot)/lib/rustlib/$(rustc --print host-tuple)/bin
    "$tools/llvm-nm" --defined-only "lib/$archive" 2> /dev/null | grep -q " T $symbol$" || fail "$triple lacks $symbol"
    "$tools/llvm-readobj" --file-headers "lib/$archive" | grep -q "^Format: $format" || fail "$triple is not $format"
    grep -q "/$archive\"" lib/cmake/redial/redial-config.cmake || fail "CMake would not find $archive"
    cd "$OLDPWD"
    echo "ok the static library installs for $triple"
done
