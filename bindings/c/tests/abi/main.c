// The tests of the ABI. Between them they call every function in the header.

#include <time.h>

#include "../check.h"

void test_calls(void);
void test_expand(void);
void test_keys(void);
void test_misuse(void);
void test_queue(void);
void test_requests(void);

static void the_library_matches_its_header_and_pc_file(void) {
    CHECK(redial_abi_version() == REDIAL_ABI_VERSION);
    CHECK(EQUAL(redial_version(), PC_VERSION));
}

static void the_clocks_and_seeds_are_real(void) {
    time_t before = time(NULL);
    redial_now first = redial_clock_now(), second = redial_clock_now();
    CHECK(second.monotonic_ns > first.monotonic_ns);
    int64_t seconds = first.unix_ns / (int64_t)SECOND;
    CHECK(seconds >= before && seconds <= time(NULL) + 1);
    CHECK(redial_fresh_seed() != redial_fresh_seed());
}

static void a_servers_text_becomes_printable(void) {
    redial_text text;
    OK(redial_printable(TEXT("a\x1b[2J\n\0\xff"), &text));
    CHECK(EQUAL(text.data, "a\\u{1b}[2J\\n\\0\xef\xbf\xbd") && text.len == strlen(text.data));
    redial_text_free(&text);
    CHECK(!text.data);
    redial_text_free(&text);
}

int main(void) {
    RUN(the_library_matches_its_header_and_pc_file);
    RUN(the_clocks_and_seeds_are_real);
    RUN(a_servers_text_becomes_printable);
    test_calls();
    test_keys();
    test_queue();
    test_requests();
    test_expand();
    test_misuse();
}
