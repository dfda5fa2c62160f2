// Calls and stateless decisions, on a virtual clock.

#include "../check.h"

// The linker sends the static library's allocations through these.
static size_t allocations;
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__wrap_malloc(size_t size) { return allocations++, __real_malloc(size); }
void *__wrap_calloc(size_t count, size_t size) { return allocations++, __real_calloc(count, size); }
void *__wrap_realloc(void *old, size_t size) { return allocations++, __real_realloc(old, size); }

static redial_stop *stop_at(redial_call *call, uint64_t ns) {
    redial_stop *stop;
    CHECK(poll_at(call, ns).kind == REDIAL_STEP_STOP);
    OK(redial_call_stop(call, &stop));
    redial_call_free(call);
    return stop;
}

TEST(a_529_is_retried_after_its_hint) {
    redial_call *call = call_of("{}", NULL);
    redial_step step = poll_at(call, 0);
    CHECK(step.kind == REDIAL_STEP_SEND && step.attempt == 1);
    CHECK(step.timeout_ns == 180 * SECOND && !step.short_timeout);
    CHECK(redial_call_status(call) == 0 && !redial_call_tag(call).data);

    OK(redial_call_handle_response(call, 1, 529, TEXT("Retry-After: 20\r\n"),
                                   TEXT("{\"_tag\":\"FetchCapacityTimeout\"}"), at(0)));
    step = poll_at(call, 0);
    CHECK(step.kind == REDIAL_STEP_WAIT && EQUAL(redial_wait_reason_name(step.wait_reason), "hint"));
    CHECK(step.delay_ns >= 20 * SECOND && step.delay_ns <= 25 * SECOND);
    CHECK(redial_call_status(call) == 529 && HOLDS(redial_call_tag(call), "FetchCapacityTimeout"));

    uint64_t due = step.delay_ns;
    CHECK(poll_at(call, due - 1).delay_ns == 1);
    CHECK(poll_at(call, due).kind == REDIAL_STEP_SEND);
    OK(redial_call_handle_response(call, 2, 200, NULL, 0, NULL, 0, at(due)));
    CHECK(poll_at(call, due).kind == REDIAL_STEP_DONE && redial_call_attempts(call) == 2);
    redial_call_free(call);
}

static uint64_t wait_after(const char *headers, size_t len) {
    redial_call *call = call_of("{\"hint_spread\": 0}", NULL);
    poll_at(call, 0);
    OK(redial_call_handle_response(call, 1, 503, headers, len, NULL, 0, at(0)));
    uint64_t delay = poll_at(call, 0).delay_ns;
    redial_call_free(call);
    return delay;
}

TEST(header_lines_are_read_as_on_the_wire) {
    CHECK(wait_after(TEXT("retry-after:9")) == 9 * SECOND);
    CHECK(wait_after(TEXT("HTTP/2 503\r\nRETRY-AFTER: \t9 \r\n\r\n")) == 9 * SECOND);
    CHECK(wait_after(TEXT("Retry-After: 7\nRetry-After: 9\nRetry-After: 8\n")) == 9 * SECOND);
    CHECK(wait_after(TEXT("Retry-After: Sun, 15 Mar 2026 12:00:09 GMT")) == 9 * SECOND);
    CHECK(wait_after(TEXT("\xff: \0\xff\n:\nretry-after-ms: 9000")) == 9 * SECOND);
    // None of these is a hint, so the rule's own 2 s apply.
    CHECK(wait_after(TEXT("X-Retry-After: 9\nRetry-After-X: 9\nA: Retry-After: 9")) == 2 * SECOND);
    CHECK(wait_after(TEXT("Retry-After")) == 2 * SECOND);
}

TEST(a_stop_outlives_its_call) {
    redial_call *call = call_of("{}", NULL);
    poll_at(call, 0);
    OK(redial_call_handle_response(call, 1, 504, NULL, 0, TEXT("{\"_tag\":\"a\\u0000b\"}"), at(0)));
    redial_stop *stop = stop_at(call, 0);
    CHECK(stop->size == sizeof *stop);
    CHECK(EQUAL(redial_stop_reason_name(stop->reason), "outcome_unknown"));
    CHECK(stop->status == 504 && stop->attempts == 1 && stop->failure == 0);
    CHECK(stop->may_have_run && stop->retryable && !stop->has_retry_in);
    CHECK(HOLDS(stop->tag, "a\0b") && HOLDS(stop->body, "{\"_tag\":\"a\\u0000b\"}"));
    CHECK(strstr(stop->message, "(status 504, a\\0b); send it again only on purpose"));
    redial_stop_free(stop);
}

TEST(a_stop_keeps_the_start_of_a_large_body) {
    static char body[2 * REDIAL_MAX_BODY];
    redial_call *call = call_of("{}", NULL);
    poll_at(call, 0);
    OK(redial_call_handle_response(call, 1, 400, NULL, 0, body, sizeof body, at(0)));
    redial_stop *stop = stop_at(call, 0);
    CHECK(stop->reason == REDIAL_STOP_REJECTED && !stop->retryable && !stop->may_have_run);
    CHECK(stop->body.len == REDIAL_MAX_BODY && !stop->tag.data);
    redial_stop_free(stop);
}

TEST(an_attempt_passes_through_its_phases_and_times_out) {
    redial_call *call = call_of("{}", NULL);
    poll_at(call, 0);
    redial_step step = poll_at(call, 150 * SECOND - 1);
    CHECK(step.kind == REDIAL_STEP_IN_FLIGHT && step.phase == REDIAL_PHASE_CAPTURE);
    CHECK(step.attempt == 1 && step.delay_ns == 1 && step.elapsed_ns == 150 * SECOND - 1);
    CHECK(EQUAL(redial_phase_name(poll_at(call, 150 * SECOND).phase), "classification"));
    CHECK(poll_at(call, 155 * SECOND).phase == REDIAL_PHASE_DELIVERY);

    redial_stop *stop = stop_at(call, 180 * SECOND);
    CHECK(EQUAL(redial_failure_name(stop->failure), "timed_out") && stop->status == 0);
    CHECK(stop->has_retry_in && stop->retry_in_ns == 0);
    CHECK(stop->body.data && stop->body.len == 0);
    redial_stop_free(stop);
}

TEST(cancelling_in_flight_reports_the_servers_time) {
    redial_call *call = call_of("{}", NULL);
    poll_at(call, 0);
    OK(redial_call_cancel(call, at(55 * SECOND)));
    redial_stop *stop = stop_at(call, 55 * SECOND);
    CHECK(stop->reason == REDIAL_STOP_CANCELLED && stop->retry_in_ns == 100 * SECOND);
    redial_stop_free(stop);
}

// How a call with these options goes on after an interrupted attempt: 0 if it retries.
static redial_stop_reason end_under(redial_options options) {
    options.size = sizeof options;
    redial_call *call = call_of("{}", &options);
    if (poll_at(call, 0).kind == REDIAL_STEP_SEND) {
        OK(redial_call_handle_failure(call, 1, REDIAL_FAILURE_INTERRUPTED, at(0)));
    }
    if (poll_at(call, 0).kind == REDIAL_STEP_WAIT) return redial_call_free(call), 0;
    redial_stop *stop = stop_at(call, 0);
    redial_stop_reason reason = stop->reason;
    redial_stop_free(stop);
    return reason;
}

TEST(each_option_counts_with_its_flag) {
    redial_options options = {.size = sizeof options};
    CHECK(end_under(options) == REDIAL_STOP_OUTCOME_UNKNOWN);
    options.flags = REDIAL_OPTION_IDEMPOTENT;
    CHECK(end_under(options) == 0);
    options.flags |= REDIAL_OPTION_DEADLINE;
    CHECK(end_under(options) == REDIAL_STOP_DEADLINE);
    options.deadline_ns = 3 * SECOND;
    CHECK(end_under(options) == REDIAL_STOP_DEADLINE);
    options.flags |= REDIAL_OPTION_MIN_ATTEMPT;
    CHECK(end_under(options) == 0);
    options.flags |= REDIAL_OPTION_MAX_ATTEMPTS | REDIAL_OPTION_ATTEMPT_TIMEOUT;
    options.max_attempts = 1;
    options.attempt_timeout_ns = SECOND;
    CHECK(end_under(options) == REDIAL_STOP_ATTEMPTS_EXHAUSTED);

    redial_call *call = call_of("{}", &options);
    redial_step step = poll_at(call, 0);
    CHECK(step.timeout_ns == SECOND && step.short_timeout);
    redial_call_free(call);
}

static uint32_t flags_for(uint32_t flags, const char *method, const char *headers) {
    redial_options options = {.size = sizeof options, .flags = flags};
    OK(redial_options_for_request(&options, method, strlen(method), headers, strlen(headers)));
    return options.flags & ~(uint32_t)REDIAL_OPTION_WRITE;
}

TEST(the_request_says_whether_it_is_idempotent) {
    const uint32_t yes = REDIAL_OPTION_IDEMPOTENT, no = REDIAL_OPTION_NOT_IDEMPOTENT;
    CHECK(flags_for(REDIAL_OPTION_DEADLINE, "GET", "") == (yes | REDIAL_OPTION_DEADLINE));
    CHECK(flags_for(0, "POST", "Idempotency-Key: \r\n") == no);
    CHECK(flags_for(0, "POST", "Accept: */*\nIdempotency-Key: 7") == yes);
    CHECK(flags_for(no, "GET", "") == no && flags_for(yes, "POST", "") == yes);
}

TEST(decide_needs_no_retrier) {
    redial_policy *policy = policy_of("{}");
    redial_situation situation = {sizeof situation, 1, 7, at(0), at(SECOND), at(6 * SECOND), 0, 0};
    redial_decision decision = {.size = sizeof decision};
    redial_stop *stop;

    OK(redial_decide_response(policy, NULL, &situation, 200, NULL, 0, NULL, 0, &decision, &stop));
    CHECK(decision.kind == REDIAL_STEP_DONE && !stop);
    OK(redial_decide_response(policy, NULL, &situation, 429, TEXT("Retry-After: 8"), NULL, 0,
                              &decision, NULL));
    CHECK(decision.kind == REDIAL_STEP_WAIT && decision.wait_reason == REDIAL_WAIT_HINT);
    CHECK(decision.delay_ns >= 8 * SECOND && decision.throttle && !decision.may_have_run);

    OK(redial_decide_failure(policy, NULL, &situation, REDIAL_FAILURE_INTERRUPTED, &decision, &stop));
    CHECK(decision.kind == REDIAL_STEP_STOP && decision.may_have_run && decision.delay_ns == 0);
    CHECK(stop->reason == REDIAL_STOP_OUTCOME_UNKNOWN && stop->retry_in_ns == 150 * SECOND);
    redial_stop_free(stop);

    // The deadline runs from the start, and a retry needs 5 s of it.
    redial_options options = {.size = sizeof options, .flags = REDIAL_OPTION_DEADLINE};
    for (int seconds = 11; seconds <= 12; seconds++) {
        options.deadline_ns = seconds * SECOND;
        OK(redial_decide_failure(policy, &options, &situation, REDIAL_FAILURE_NOT_SENT, &decision, NULL));
        CHECK(decision.kind == (seconds == 11 ? REDIAL_STEP_STOP : REDIAL_STEP_WAIT));
    }
    redial_policy_free(policy);
}

TEST(a_success_allocates_only_its_call) {
    redial_retrier *retrier = retrier_of("{\"extends\": \"http\"}");
    for (int is_warm = 0; is_warm < 2; is_warm++) {
        size_t before = allocations;
        redial_call *call = call_on(retrier, NULL);
        poll_at(call, 0);
        OK(redial_call_handle_response(call, 1, 200, TEXT("A: b\r\n"), TEXT("{}"), at(0)));
        CHECK(poll_at(call, 0).kind == REDIAL_STEP_DONE && (!is_warm || allocations == before + 1));
        redial_call_free(call);
    }
    redial_retrier_free(retrier);
}
