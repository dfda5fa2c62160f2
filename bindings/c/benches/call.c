// Times a whole call through the C ABI under the "expand" policy, with the time passed in.

#include <redial.h>
#include <stdio.h>
#include <stdlib.h>

#define CALLS 200000
#define ROUNDS 15
// Two seconds a call stays under 60 a minute.
#define GAP_NS 2000000000

static const char HEADERS[] = "date: Sun, 15 Mar 2026 12:00:00 GMT\r\n"
                              "content-type: application/json\r\n"
                              "content-length: 78\r\n"
                              "connection: keep-alive\r\n"
                              "x-expand-trace-id: 4bf92f3577b34da6a3ce929d0e0e4736\r\n"
                              "vary: Origin\r\n"
                              "retry-after: 5\r\n"
                              "server: gateway\r\n";
static const char BODY[] =
    "{\"_tag\":\"FetchCapacityTimeout\",\"url\":\"https://example.com\",\"timeoutMs\":150000}";

static void require(bool condition) {
    if (condition) return;
    fputs("a call did not go as planned\n", stderr);
    exit(1);
}

static void advance(redial_now *now, uint64_t ns) {
    now->monotonic_ns += ns;
    now->unix_ns += (int64_t)ns;
}

// Each attempt but the last gets a 529.
static void run_call(const redial_retrier *retrier, uint32_t attempts, redial_now *now) {
    redial_call *call;
    redial_step step = {.size = sizeof step};
    advance(now, GAP_NS);
    require(redial_call_new(retrier, NULL, *now, &call) == REDIAL_OK);
    while (redial_call_poll(call, *now, &step) == REDIAL_OK) {
        if (step.kind == REDIAL_STEP_WAIT) {
            advance(now, step.delay_ns);
        } else if (step.kind == REDIAL_STEP_SEND) {
            redial_call_handle_response(call, step.attempt, step.attempt < attempts ? 529 : 200,
                                        HEADERS, sizeof HEADERS - 1, BODY, sizeof BODY - 1, *now);
        } else {
            break;
        }
    }
    require(step.kind == REDIAL_STEP_DONE && step.attempt == attempts);
    redial_call_free(call);
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ns(const redial_policy *policy, uint32_t attempts) {
    redial_retrier *retrier;
    require(redial_retrier_new(policy, 1, &retrier) == REDIAL_OK);
    redial_now now = redial_clock_now();
    double rounds[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = redial_clock_now().monotonic_ns;
        for (int i = 0; i < CALLS; i++) run_call(retrier, attempts, &now);
        rounds[round] = (double)(redial_clock_now().monotonic_ns - start) / CALLS;
    }
    redial_retrier_free(retrier);
    qsort(rounds, ROUNDS, sizeof *rounds, compare);
    return rounds[ROUNDS / 2];
}

int main(void) {
    redial_policy *policy;
    require(redial_policy_builtin("expand", &policy, NULL) == REDIAL_OK);
    printf("c success %.0f ns\n", median_ns(policy, 1));
    printf("c retry %.0f ns\n", median_ns(policy, 2));
    redial_policy_free(policy);
}
