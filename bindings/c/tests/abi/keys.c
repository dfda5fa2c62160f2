// Policies, and the state that a key's calls share.

#include "../check.h"

static void answer_a_call(redial_retrier *retrier, int status, const char *headers) {
    redial_call *call = call_on(retrier, NULL);
    poll_at(call, 0);
    OK(redial_call_handle_response(call, 1, status, headers, strlen(headers), NULL, 0, at(0)));
    redial_call_free(call);
}

TEST(every_builtin_policy_loads_and_reads_back) {
    CHECK(HOLDS(redial_policy_builtin_name(0), "expand"));
    redial_bytes listed;
    for (size_t i = 0; (listed = redial_policy_builtin_name(i)).data; i++) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)listed.len, listed.data);
        redial_policy *policy;
        redial_text json, error;
        OK(redial_policy_builtin(name, &policy, &error));
        OK(redial_policy_to_json(policy, &json));
        CHECK(!error.data && strlen(json.data) == json.len && strstr(json.data, "max_attempts"));
        redial_policy_free(policy_of(json.data));
        redial_text_free(&json);
        redial_policy_free(policy);
    }
}

TEST(a_bad_policy_is_explained) {
    redial_policy *policy;
    redial_text error;
    CHECK(redial_policy_builtin("nope", &policy, &error) == REDIAL_ERR_POLICY);
    CHECK(!policy && strstr(error.data, "expand"));
    redial_text_free(&error);
    CHECK(redial_policy_from_json(TEXT("{\"backoff\": {\"jitter\": 2}}"), &policy, &error) ==
          REDIAL_ERR_POLICY);
    CHECK(EQUAL(error.data, "backoff.jitter: expected a number from 0 to 1, found 2"));
    redial_text_free(&error);
    CHECK(redial_policy_from_json(TEXT("\xff\xfe{\0}\0"), &policy, &error) == REDIAL_ERR_UTF8);
    CHECK(strstr(error.data, "UTF-16"));
    redial_text_free(&error);
    redial_policy_free(policy_of("\xef\xbb\xbf{\r\n}\r\n"));
}

TEST(usage_tells_none_from_zero) {
    redial_retrier *retrier = retrier_of("{\"extends\": \"http\", \"retry_budget\": null}");
    redial_usage usage = usage_of(retrier, at(0));
    CHECK(!usage.has_room && !usage.has_month_limit && !usage.has_tokens);
    CHECK(!usage.has_paused_for && !usage.has_breaker_open_for);
    redial_retrier_free(retrier);

    retrier = retrier_of("{\"rate_limit\": {\"requests\": 1}}");
    answer_a_call(retrier, 200, "");
    redial_call *queued = call_on(retrier, NULL);
    CHECK(poll_at(queued, 0).wait_reason == REDIAL_WAIT_RATE_LIMIT);
    usage = usage_of(retrier, at(0));
    CHECK(usage.has_room && usage.room == 0 && usage.waiting == 1);
    redial_call_free(queued);
    CHECK(usage_of(retrier, at(0)).waiting == 0);
    redial_retrier_free(retrier);
}

TEST(usage_follows_the_key) {
    redial_retrier *retrier = retrier_of("{\"breaker\": {\"failures\": 1, \"open_ms\": 30000}}");
    OK(redial_retrier_set_month_count(retrier, 9000, at(0)));
    answer_a_call(retrier, 429, "Retry-After: 10");
    redial_usage usage = usage_of(retrier, at(0));
    CHECK(usage.throttles == 1 && usage.has_paused_for && usage.paused_for_ns == 10 * SECOND);
    OK(redial_retrier_lift_pause(retrier));

    answer_a_call(retrier, 503, "");
    usage = usage_of(retrier, at(0));
    CHECK(usage.sends == 2 && usage.retries == 0 && usage.room == 58 && !usage.has_paused_for);
    CHECK(usage.month_count == 9002 && usage.has_month_limit && usage.month_limit == 10000);
    CHECK(usage.has_tokens && usage.tokens == 99);
    CHECK(usage.has_breaker_open_for && usage.breaker_open_for_ns == 30 * SECOND);
    redial_retrier_free(retrier);
}

TEST(a_restored_retrier_goes_on_from_the_saved_one) {
    redial_retrier *retrier = retrier_of("{}");
    answer_a_call(retrier, 429, "Retry-After: 10");
    redial_text saved, error;
    OK(redial_retrier_save(retrier, at(0), &saved));
    redial_retrier_free(retrier);

    // A new process, 4 s later, has a new monotonic origin.
    redial_now now = {0, at(4 * SECOND).unix_ns};
    redial_policy *policy = policy_of("{}");
    OK(redial_retrier_restore(policy, 1, saved.data, saved.len, now, &retrier, NULL));
    redial_usage usage = usage_of(retrier, now);
    CHECK(usage.month_count == 1 && usage.room == 59 && usage.paused_for_ns == 6 * SECOND);
    redial_retrier_free(retrier);

    CHECK(redial_retrier_restore(policy, 1, saved.data, saved.len / 2, now, &retrier, &error) ==
          REDIAL_ERR_STATE_DAMAGED);
    CHECK(!retrier && strstr(error.data, "damaged"));
    redial_text_free(&error);
    CHECK(redial_retrier_restore(policy, 1, TEXT("{\"version\": 99}"), now, &retrier, &error) ==
          REDIAL_ERR_STATE_NEWER);
    CHECK(strstr(error.data, "version 99"));
    redial_text_free(&error);
    redial_text_free(&saved);
    redial_policy_free(policy);
}
