#include "check.h"

static struct test {
    const char *name;
    void (*before)(void), (*run)(void), (*after)(void);
} tests[128], *end = tests;

void add_test(const char *name, void (*before)(void), void (*run)(void), void (*after)(void)) {
    CHECK(end < tests + sizeof tests / sizeof *tests);
    *end++ = (struct test){name, before, run, after};
}

void run_tests(const char *part) {
    CHECK(end > tests);
    for (struct test *test = tests; test < end; test++) {
        if (!strstr(test->name, part)) continue;
        if (test->before) test->before();
        test->run();
        if (test->after) test->after();
        printf("ok %s\n", test->name);
    }
}
