# shellcheck shell=sh
# What the C scripts share. They run from the repository's root, and test the redial that is installed in $1.
# Word splitting is how pkg-config's flags are meant to be passed:
# shellcheck disable=SC2046

prefix=$1
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
export LD_LIBRARY_PATH="$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export no_proxy=127.0.0.1
checkout=$PWD
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

fail() { echo "FAILED: $*" >&2; exit 1; }
c() { "${CC:-cc}" -pedantic -Wall -Wextra -Werror -g "$@" $(pkg-config --cflags redial libcurl); }
memcheck() { valgrind -q --error-exitcode=99 --leak-check=full --suppressions="$checkout/bindings/c/tests/rust.supp" "$@"; }

# block HEADING LANGUAGE [N]: the first or Nth block of that language after a heading of the manual.
block() {
    awk -v heading="## $1" -v fence="\`\`\`$2" -v wanted="${3:-1}" '
        $0 == heading { under = 1 }
        on && /^```/ { exit }
        on { print }
        under && $0 == fence && ++seen == wanted { on = 1 }
        END { if (!on) exit 1 }' "$checkout/docs/c.md" || fail "docs/c.md has no $2 block under $1"
}

# Sets MOCK to the URL of a mock, which lives until its input closes, as it does when the script ends.
start_mock() {
    mkfifo "$out/input" "$out/output"
    "$1" < "$out/input" > "$out/output" &
    exec 3> "$out/input"
    read -r MOCK < "$out/output"
    export MOCK EXPAND_API_KEY=test-key
}
