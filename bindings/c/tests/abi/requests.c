// What a driver asks about requests, bodies and redirects.

#include "../check.h"

#define CHAT "https://api.openai.com/v1/chat/completions"

static redial_options described(const redial_policy *policy, redial_options options, const char *body) {
    options.size = sizeof options;
    OK(redial_options_describe(&options, policy, TEXT("POST"), TEXT(CHAT), NULL, 0, body, strlen(body)));
    return options;
}

TEST(a_request_is_described_around_what_the_caller_set) {
    redial_policy *policy = policy_of("{\"extends\": \"openai\"}"), *http = policy_of("{\"extends\": \"http\"}");
    CHECK(redial_policy_reads_request_body(policy, TEXT("POST"), TEXT(CHAT)));
    CHECK(redial_policy_reads_request_body(policy, NULL, 0, NULL, 0));
    CHECK(!redial_policy_reads_request_body(http, NULL, 0, NULL, 0));

    const char *body = "{\"model\": \"a\", \"max_tokens\": 500}";
    redial_options a = described(policy, (redial_options){.token = 3}, body);
    CHECK(a.flags == (REDIAL_OPTION_NOT_IDEMPOTENT | REDIAL_OPTION_WRITE | REDIAL_OPTION_COST));
    CHECK(a.cost == 1 && a.routes);
    CHECK(a.token == 3 && a.scope != described(policy, (redial_options){0}, "{\"model\": \"b\"}").scope);
    redial_options set = described(policy, (redial_options){.flags = REDIAL_OPTION_COST, .scope = 9}, body);
    CHECK(set.cost == 0 && set.scope == 9);
    redial_policy_free(policy), redial_policy_free(http);
}

TEST(a_response_waits_for_the_body_that_it_needs) {
    redial_policy *policy = policy_of("{}");
    CHECK(redial_policy_needs_body(policy, NULL, 504, NULL, 0, TEXT("{")));
    CHECK(!redial_policy_needs_body(policy, NULL, 200, NULL, 0, NULL, 0));
    redial_policy_free(policy);

    redial_retrier *retrier = retrier_of("{}");
    redial_call *call;
    redial_step step = {.size = sizeof step};
    OK(redial_call_start(retrier, NULL, TEXT("GET"), TEXT("https://a.example/?\xff"), NULL, 0, NULL, 0,
                         at(0), &call, &step));
    CHECK(step.kind == REDIAL_STEP_SEND && step.idempotent && step.body_idle_ns == 180 * SECOND);
    OK(redial_call_respond(call, 1, 504, NULL, 0, TEXT("{"), true, at(0), &step));
    CHECK(step.kind == REDIAL_STEP_IN_FLIGHT && step.needs_body && !redial_call_status(call));
    OK(redial_call_respond(call, 1, 504, NULL, 0, TEXT("{\"_tag\": \"Late\""), false, at(0), &step));
    CHECK(step.kind == REDIAL_STEP_STOP && !step.needs_body && HOLDS(redial_call_tag(call), "Late"));
    redial_call_free(call);
    redial_retrier_free(retrier);
}

static uint32_t hop_of_a_post(int32_t status, const char *to) {
    return redial_redirect(status, TEXT("POST"), false, TEXT("https://a.example/"), to, strlen(to), 0);
}

TEST(redirects_follow_the_cores_rule) {
    CHECK(hop_of_a_post(307, "https://a.example/b") == REDIAL_HOP_FOLLOW);
    CHECK(hop_of_a_post(303, "https://b.example/") ==
          (REDIAL_HOP_FOLLOW | REDIAL_HOP_AS_GET | REDIAL_HOP_OTHER_ORIGIN));
    CHECK(!hop_of_a_post(307, "https://b.example/") && !hop_of_a_post(303, "http://a.example/"));
    CHECK(redial_header_is_harmless(TEXT("Accept")) && !redial_header_is_harmless(TEXT("x-api-key")));
}

TEST(an_attempt_is_followed_resent_and_read) {
    redial_retrier *retrier = retrier_of("{}");
    redial_call *call;
    redial_step step = {.size = sizeof step};
    OK(redial_call_start(retrier, NULL, TEXT("POST"), TEXT(CHAT), NULL, 0, NULL, 0, at(0), &call, &step));
    CHECK(redial_call_on_progress(call, 9 * SECOND, at(10 * SECOND)) == 179 * SECOND);
    OK(redial_call_on_refusal(call, true, at(10 * SECOND), &step));
    CHECK(step.kind == REDIAL_STEP_RESEND && step.timeout_ns == 179 * SECOND && !step.hop);

    for (int is_declined = 0; is_declined < 2; is_declined++) {
        if (is_declined) OK(redial_call_decline(call));
        OK(redial_call_on_response(call, 303, NULL, 0, NULL, 0, TEXT(CHAT), TEXT("https://b.example/"), 0,
                                   at(10 * SECOND), &step));
        CHECK(step.kind == (is_declined ? REDIAL_STEP_DONE : REDIAL_STEP_FOLLOW));
        CHECK(redial_hop_keeps_header(step.hop, TEXT("x-api-key")) == is_declined);
    }
    redial_call_free(call);

    call = call_on(retrier, NULL);
    poll_at(call, 0);
    OK(redial_call_on_client_redirect(call, 303, NULL, 0, NULL, 0));
    OK(redial_call_on_response(call, 500, NULL, 0, NULL, 0, NULL, 0, NULL, 0, REDIAL_RESPONSE_MORE, at(0), &step));
    CHECK(step.kind == REDIAL_STEP_READ && step.delay_ns == REDIAL_MAX_BODY_WAIT_NS);
    OK(redial_call_on_failure(call, REDIAL_FAILURE_NOT_SENT, at(0), &step));
    CHECK(step.kind == REDIAL_STEP_STOP);
    redial_call_free(call);
    redial_retrier_free(retrier);
}

TEST(a_post_behind_a_303_is_not_sent_again) {
    redial_call *call = call_of("{}", NULL);
    poll_at(call, 0);
    OK(redial_call_redirected(call, 303));
    OK(redial_call_handle_failure(call, 1, REDIAL_FAILURE_NOT_SENT, at(0)));
    redial_stop *stop;
    poll_at(call, 0);
    OK(redial_call_stop(call, &stop));
    CHECK(stop->may_have_run && stop->forbids_retry);
    redial_stop_free(stop);
    redial_call_free(call);

    redial_policy *policy = policy_of("{}");
    redial_situation situation = {.size = sizeof situation, .attempt = 1, .redirected = 303};
    redial_decision decision = {.size = sizeof decision};
    OK(redial_decide_failure(policy, NULL, &situation, REDIAL_FAILURE_NOT_SENT, &decision, NULL));
    CHECK(decision.kind == REDIAL_STEP_STOP && decision.may_have_run);
    situation = (redial_situation){.size = sizeof situation, .attempt = 2, .may_have_run = 1};
    OK(redial_decide_response(policy, NULL, &situation, 400, NULL, 0, NULL, 0, &decision, NULL));
    CHECK(decision.kind == REDIAL_STEP_STOP && decision.may_have_run);
    redial_policy_free(policy);
}
