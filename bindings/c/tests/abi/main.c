// The tests of the ABI. Between them they call every function in the header.

#include <time.h>

#include "../check.h"

TEST(the_library_matches_its_header_and_pc_file) {
    CHECK(redial_abi_version() == REDIAL_ABI_VERSION);
    CHECK(EQUAL(redial_version(), PC_VERSION));
}

TEST(the_clocks_and_seeds_are_real) {
    time_t before = time(NULL);
    redial_now first = redial_clock_now(), second = redial_clock_now();
    CHECK(second.monotonic_ns > first.monotonic_ns);
    int64_t seconds = first.unix_ns / (int64_t)SECOND;
    CHECK(seconds >= before && seconds <= time(NULL) + 1);
    CHECK(redial_fresh_seed() != redial_fresh_seed());
}

TEST(a_servers_text_becomes_printable) {
    redial_text text;
    OK(redial_printable(TEXT("a\x1b[2J\n\0\xff"), &text));
    CHECK(EQUAL(text.data, "a\\u{1b}[2J\\n\\0\xef\xbf\xbd") && text.len == strlen(text.data));
    redial_text_free(&text);
    CHECK(!text.data);
    redial_text_free(&text);
}

int main(void) { run_tests(""); }
