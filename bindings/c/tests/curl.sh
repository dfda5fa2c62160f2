#!/bin/sh
# curl.sh PREFIX MOCK: the libcurl drivers, against the mock.
# shellcheck disable=SC2046
set -eu
. bindings/c/tests/common.sh
tests=bindings/c/tests mock=$2

posix() { c -std=c11 -D_POSIX_C_SOURCE=200809L -pthread "$@"; }
# With the drivers' sources, so that the compiler's warnings and checks reach them.
checked() { posix -fsanitize=address,undefined -fno-sanitize-recover=all "$@" $tests/mock.c bindings/c/curl/*.c \
    $(pkg-config --libs redial libcurl); }

posix -fsyntax-only bindings/c/benches/*.c
checked -o "$out/drivers" $tests/check.c $tests/drivers/*.c
checked -o "$out/wire" $tests/wire.c
# HTTP/2 and the queue differ from one libcurl to the next. OTHER_LIBCURLS lists the directories of more.
for directory in "" ${OTHER_LIBCURLS-}; do (
    [ -z "$directory" ] || [ -e "$directory/libcurl.so.4" ] || fail "$directory holds no libcurl"
    LD_LIBRARY_PATH=${directory:+$directory:}$LD_LIBRARY_PATH
    "$out/drivers" "$mock"
    for driver in blocking multi; do "$out/wire" "$mock" $driver; done
) done

start_mock "$mock"
for name in blocking event_loop; do
    posix -o "$out/$name" bindings/c/examples/$name.c $(pkg-config --libs redial-curl)
done
page() { echo "{\"url\": \"https://example.com/$1\"}"; }
run() { memcheck "$@" > "$out/printed" 2>&1; }
run "$out/blocking" "$MOCK/v1/fetch" "$(page busy-once)" || fail "the example was not retried: $(cat "$out/printed")"
grep -q markdown "$out/printed" || fail "the example printed no answer"
run "$out/blocking" "$MOCK/v1/fetch" "$(page blocked)" || status=$?
[ "${status-}" = 1 ] || fail "the example did not end cleanly on a 403: $(cat "$out/printed")"
grep -q FetchBlocked "$out/printed" || fail "the example did not explain the 403"
echo "ok the blocking example fetches, and explains a refusal"

run "$out/event_loop" "$(page again/busy-once)" "$MOCK/v1/fetch" "$MOCK/v1/fetch" "$MOCK/v1/fetch" ||
    fail "the event loop lost a call: $(cat "$out/printed")"
[ "$(grep -c ': 200, ' "$out/printed")" = 3 ] || fail "the event loop printed: $(cat "$out/printed")"
echo "ok the event loop's example fetches"
