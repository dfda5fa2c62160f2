// What all the C tests share. The first check that fails ends the program.

#ifndef CHECK_H
#define CHECK_H

#include <redial.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s: failed: %s\n", __FILE__, __LINE__, __func__,       \
                            #condition),                                                           \
                    exit(1)))
#define OK(call) CHECK((call) == REDIAL_OK)

// Defines a test, which `run_tests` runs between two functions that may be NULL.
#define TEST_BETWEEN(before, name, after)                                                          \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, before, name, after); } \
    static void name(void)
#define TEST(name) TEST_BETWEEN(NULL, name, NULL)

void add_test(const char *name, void (*before)(void), void (*run)(void), void (*after)(void));
// Runs the tests whose names hold `part`.
void run_tests(const char *part);

// A literal as a pointer and a length.
#define TEXT(literal) literal, sizeof(literal) - 1
#define EQUAL(a, b) (strcmp(a, b) == 0)
#define HOLDS(bytes, literal)                                                                      \
    ((bytes).len == sizeof(literal) - 1 && memcmp((bytes).data, literal, (bytes).len) == 0)

#define MS UINT64_C(1000000)
#define SECOND (1000 * MS)

// A virtual clock that starts on 2026-03-15 at noon.
static inline redial_now at(uint64_t ns) {
    return (redial_now){ns, INT64_C(1773576000000000000) + (int64_t)ns};
}

static inline redial_policy *policy_of(const char *json) {
    redial_policy *policy;
    OK(redial_policy_from_json(json, strlen(json), &policy, NULL));
    return policy;
}

static inline redial_retrier *retrier_of(const char *json) {
    redial_policy *policy = policy_of(json);
    redial_retrier *retrier;
    OK(redial_retrier_new(policy, 1, &retrier));
    redial_policy_free(policy);
    return retrier;
}

static inline redial_call *call_on(redial_retrier *retrier, const redial_options *options) {
    redial_call *call;
    OK(redial_call_new(retrier, options, at(0), &call));
    return call;
}

// A call that has outlived its policy and its retrier.
static inline redial_call *call_of(const char *json, const redial_options *options) {
    redial_retrier *retrier = retrier_of(json);
    redial_call *call = call_on(retrier, options);
    redial_retrier_free(retrier);
    return call;
}

static inline redial_step poll_at(redial_call *call, uint64_t ns) {
    redial_step step = {.size = sizeof step};
    OK(redial_call_poll(call, at(ns), &step));
    CHECK(step.size == sizeof step);
    return step;
}

static inline redial_usage usage_of(const redial_retrier *retrier, redial_now now) {
    redial_usage usage = {.size = sizeof usage};
    OK(redial_retrier_usage(retrier, now, &usage));
    return usage;
}

#endif
