// A wrong argument gives a result code, and changes nothing.

#include "../check.h"

#define REFUSES(code, call) CHECK((call) == REDIAL_ERR_##code)

static redial_policy *policy;
static redial_retrier *retrier;
static redial_timeline *timeline;
// In flight, with attempt 1.
static redial_call *call;

static redial_situation situation = {.size = sizeof situation, .attempt = 1};
static redial_decision decision = {.size = sizeof decision};
static redial_options options = {.size = sizeof options};
static redial_step step = {.size = sizeof step};
static redial_usage usage = {.size = sizeof usage};
static redial_capture capture = {.size = sizeof capture};

// Outputs that start as rubbish, as they would on the stack.
static redial_policy *new_policy = (void *)1;
static redial_retrier *new_retrier = (void *)1;
static redial_call *new_call = (void *)1;
static redial_timeline *new_timeline = (void *)1;
static redial_stop *stop = (void *)1;
static redial_text text = {(void *)1, 1};

static void set_up(void) {
    policy = policy_of("{}");
    retrier = retrier_of("{}");
    OK(redial_timeline_new(REDIAL_TIMELINE_SYNCHRONOUS, NULL, at(0), &timeline));
    call = call_on(retrier, NULL);
    poll_at(call, 0);
}

static void tear_down(void) {
    CHECK(poll_at(call, 0).kind == REDIAL_STEP_IN_FLIGHT);
    redial_call_free(call);
    redial_timeline_free(timeline);
    redial_retrier_free(retrier);
    redial_policy_free(policy);
}

#define MISUSE(name) TEST_BETWEEN(set_up, name, tear_down)

MISUSE(a_null_input_is_refused_and_clears_the_output) {
    REFUSES(NULL, redial_policy_builtin(NULL, &new_policy, &text));
    REFUSES(NULL, redial_retrier_new(NULL, 1, &new_retrier));
    REFUSES(NULL, redial_call_new(NULL, NULL, at(0), &new_call));
    REFUSES(NULL, redial_call_stop(NULL, &stop));
    CHECK(!new_policy && !new_retrier && !new_call && !stop && !text.data && !text.len);

    REFUSES(NULL, redial_policy_to_json(NULL, &text));
    REFUSES(NULL, redial_retrier_restore(NULL, 1, TEXT("{}"), at(0), &new_retrier, NULL));
    REFUSES(NULL, redial_retrier_save(NULL, at(0), &text));
    REFUSES(NULL, redial_retrier_usage(NULL, at(0), &usage));
    REFUSES(NULL, redial_retrier_set_month_count(NULL, 1, at(0)));
    REFUSES(NULL, redial_retrier_lift_pause(NULL));
    REFUSES(NULL, redial_options_for_request(NULL, TEXT("GET"), NULL, 0));
    REFUSES(NULL, redial_call_poll(NULL, at(0), &step));
    REFUSES(NULL, redial_call_handle_response(NULL, 1, 200, NULL, 0, NULL, 0, at(0)));
    REFUSES(NULL, redial_call_handle_failure(NULL, 1, REDIAL_FAILURE_NOT_SENT, at(0)));
    REFUSES(NULL, redial_call_cancel(NULL, at(0)));
    REFUSES(NULL, redial_decide_failure(NULL, NULL, &situation, 1, &decision, NULL));
    REFUSES(NULL, redial_decide_response(policy, NULL, NULL, 200, NULL, 0, NULL, 0, &decision, NULL));
    REFUSES(NULL, redial_timeline_handle(NULL, REDIAL_EVENT_RESULT, at(0)));
    REFUSES(NULL, redial_timeline_poll(NULL, at(0), &capture));
    REFUSES(NULL, redial_timeline_body(NULL, TEXT("u"), &text));
    REFUSES(NULL, redial_retrier_key(NULL, 1, &new_retrier));
    REFUSES(NULL, redial_retrier_policy(NULL, &new_policy));
    REFUSES(NULL, redial_retrier_set_limits(retrier, NULL, at(0)));
    REFUSES(NULL, redial_retrier_correct_cost(retrier, NULL, 1, at(0)));
    REFUSES(NULL, redial_options_describe(&options, NULL, TEXT("GET"), TEXT("/"), NULL, 0, NULL, 0));
    REFUSES(NULL, redial_call_respond(NULL, 1, 200, NULL, 0, NULL, 0, true, at(0), &step));
    REFUSES(NULL, redial_call_redirected(NULL, 303));
    REFUSES(NULL, redial_call_reading(NULL, true, at(0)));
    CHECK(!redial_retrier_take_woken(NULL, NULL, 1) && !redial_call_id(NULL) && !redial_label(NULL, 1));
    CHECK(!redial_policy_needs_body(NULL, NULL, 500, NULL, 0, NULL, 0));
    CHECK(!redial_policy_reads_request_body(NULL, NULL, 0, NULL, 0));
    CHECK(!redial_redirect(307, NULL, 3, true, NULL, 1, NULL, 1, 0) && !redial_header_is_harmless(NULL, 6));
    CHECK(!redial_call_attempts(NULL) && !redial_call_status(NULL) && !redial_call_tag(NULL).data);

    redial_policy_free(NULL);
    redial_retrier_free(NULL);
    redial_call_free(NULL);
    redial_stop_free(NULL);
    redial_timeline_free(NULL);
    redial_text_free(NULL);
}

MISUSE(a_null_output_is_refused) {
    REFUSES(NULL, redial_printable(TEXT("a"), NULL));
    REFUSES(NULL, redial_policy_builtin("http", NULL, NULL));
    REFUSES(NULL, redial_policy_from_json(TEXT("{}"), NULL, NULL));
    REFUSES(NULL, redial_policy_to_json(policy, NULL));
    REFUSES(NULL, redial_retrier_new(policy, 1, NULL));
    REFUSES(NULL, redial_retrier_restore(policy, 1, TEXT("{}"), at(0), NULL, NULL));
    REFUSES(NULL, redial_retrier_save(retrier, at(0), NULL));
    REFUSES(NULL, redial_retrier_usage(retrier, at(0), NULL));
    REFUSES(NULL, redial_call_new(retrier, NULL, at(0), NULL));
    REFUSES(NULL, redial_call_poll(call, at(0), NULL));
    REFUSES(NULL, redial_call_respond(call, 1, 200, NULL, 0, NULL, 0, false, at(0), NULL));
    uint64_t sends = usage_of(retrier, at(0)).sends;
    REFUSES(NULL, redial_call_start(retrier, NULL, NULL, 0, NULL, 0, NULL, 0, NULL, 0, at(0), &new_call, NULL));
    CHECK(!new_call && usage_of(retrier, at(0)).sends == sends);
    REFUSES(NULL, redial_call_stop(call, NULL));
    REFUSES(NULL, redial_decide_failure(policy, NULL, &situation, 1, NULL, &stop));
    REFUSES(NULL, redial_expand_tag(500, NULL, 0, NULL));
    REFUSES(NULL, redial_expand_message(500, NULL, 0, NULL));
    REFUSES(NULL, redial_expand_fields(NULL, 0, NULL));
    REFUSES(NULL, redial_capture_times_default(NULL));
    REFUSES(NULL, redial_timeline_new(REDIAL_TIMELINE_BATCHED, NULL, at(0), NULL));
    REFUSES(NULL, redial_timeline_poll(timeline, at(0), NULL));
    REFUSES(NULL, redial_timeline_body(timeline, TEXT("u"), NULL));
}

MISUSE(a_length_needs_its_bytes) {
    REFUSES(NULL, redial_printable(NULL, 1, &text));
    REFUSES(NULL, redial_policy_from_json(NULL, 1, &new_policy, NULL));
    REFUSES(NULL, redial_retrier_restore(policy, 1, NULL, 1, at(0), &new_retrier, NULL));
    REFUSES(NULL, redial_options_for_request(&options, NULL, 3, NULL, 0));
    REFUSES(NULL, redial_call_handle_response(call, 1, 500, NULL, 1, NULL, 0, at(0)));
    REFUSES(NULL, redial_call_handle_response(call, 1, 500, NULL, 0, NULL, 1, at(0)));
    REFUSES(NULL, redial_expand_tag(500, NULL, 1, &text));
    REFUSES(ARGUMENT, redial_call_handle_response(call, 1, 500, NULL, 0, "", (size_t)-1, at(0)));
}

MISUSE(an_unknown_integer_is_refused) {
    const int32_t unknown[] = {0, -1, 99, INT32_MAX, INT32_MIN};
    for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++) {
        int32_t code = unknown[i];
        REFUSES(ARGUMENT, redial_call_handle_failure(call, 1, code, at(0)));
        REFUSES(ARGUMENT, redial_decide_failure(policy, NULL, &situation, code, &decision, NULL));
        REFUSES(ARGUMENT, redial_timeline_new(code, NULL, at(0), &new_timeline));
        REFUSES(ARGUMENT, redial_timeline_handle(timeline, code, at(0)));
        CHECK(!new_timeline && !redial_wait_reason_name(code) && !redial_phase_name(code));
        CHECK(!redial_failure_name(code) && !redial_stop_reason_name(code));
    }
    REFUSES(ARGUMENT, redial_call_handle_response(call, 1, 65536 + 200, NULL, 0, NULL, 0, at(0)));
    REFUSES(ARGUMENT, redial_retrier_key(retrier, 0, &new_retrier));
    REFUSES(ARGUMENT, redial_expand_message(-1, NULL, 0, &text));

    const char *unknown_result = redial_result_message(-1);
    for (redial_result code = REDIAL_OK; code <= REDIAL_ERR_PANIC; code++) {
        CHECK(!EQUAL(redial_result_message(code), unknown_result));
    }
}

MISUSE(senseless_options_are_refused) {
    const redial_options senseless[] = {
        {.size = sizeof options, .flags = 1u << 31},
        {.size = sizeof options, .flags = REDIAL_OPTION_IDEMPOTENT | REDIAL_OPTION_NOT_IDEMPOTENT},
        {.size = sizeof options, .deadline_ns = SECOND},
        {.size = sizeof options, .cost = 1},
    };
    for (size_t i = 0; i < sizeof senseless / sizeof *senseless; i++) {
        REFUSES(ARGUMENT, redial_call_new(retrier, &senseless[i], at(0), &new_call));
    }
}

MISUSE(bad_utf8_is_refused) {
    REFUSES(UTF8, redial_policy_builtin("\xff", &new_policy, NULL));
    REFUSES(UTF8, redial_policy_from_json(TEXT("{\"tag\": \"/\xff\"}"), &new_policy, NULL));
    REFUSES(UTF8, redial_options_for_request(&options, TEXT("G\xff"), NULL, 0));
    REFUSES(UTF8, redial_timeline_body(timeline, TEXT("\xff"), &text));
    REFUSES(STATE_DAMAGED, redial_retrier_restore(policy, 1, TEXT("\xff"), at(0), &new_retrier, NULL));
}

MISUSE(a_struct_needs_its_size_and_may_be_of_a_newer_release) {
    redial_call *fresh = call_on(retrier, NULL);
    REFUSES(SIZE, redial_call_poll(fresh, at(0), &(redial_step){.size = 0}));
    REFUSES(SIZE, redial_call_poll(fresh, at(0), &(redial_step){.size = (size_t)-1}));
    REFUSES(SIZE, redial_call_new(retrier, &(redial_options){.size = 8}, at(0), &new_call));

    // The refused polls have not used up the send.
    struct { redial_step step; uint64_t added; } output = {{.size = sizeof output}, 7};
    OK(redial_call_poll(fresh, at(0), &output.step));
    CHECK(output.step.kind == REDIAL_STEP_SEND && output.added == 7);
    redial_call_free(fresh);

    struct { redial_options options; uint64_t added; } input = {{.size = sizeof input}, 0};
    redial_call_free(call_on(retrier, &input.options));
    input.added = 1;
    REFUSES(SIZE, redial_call_new(retrier, &input.options, at(0), &new_call));
}

MISUSE(a_reply_out_of_turn_is_refused) {
    REFUSES(NOT_IN_FLIGHT, redial_call_handle_response(call, 2, 200, NULL, 0, NULL, 0, at(0)));
    REFUSES(NOT_IN_FLIGHT, redial_call_handle_failure(call, 0, REDIAL_FAILURE_NOT_SENT, at(0)));
    REFUSES(NOT_FINAL, redial_call_handle_response(call, 1, 100, NULL, 0, NULL, 0, at(0)));
    REFUSES(NOT_STOPPED, redial_call_stop(call, &stop));
    REFUSES(NOT_FINAL,
            redial_decide_response(policy, NULL, &situation, 0, NULL, 0, NULL, 0, &decision, NULL));
}

MISUSE(absurd_times_saturate) {
    redial_call *late = call_of("{}", NULL);
    OK(redial_call_poll(late, (redial_now){UINT64_MAX, INT64_MIN}, &step));
    OK(redial_call_handle_response(late, 1, 429, TEXT("Retry-After: 99999999999999999999999"), NULL,
                                   0, (redial_now){0, INT64_MAX}));
    CHECK(poll_at(late, 0).kind == REDIAL_STEP_STOP);
    redial_call_free(late);
}
