// Waking, slots, keys and live limits, on a virtual clock.

#include "../check.h"

#define HTTP(more) "{\"extends\": \"http\", \"max_wait_ms\": 7200000, " more "}"

static redial_retrier *retrier;
static redial_step step = {.size = sizeof step};

static redial_call *start(redial_options options) {
    options.size = sizeof options;
    redial_call *call;
    OK(redial_call_start(retrier, &options, NULL, 0, NULL, 0, NULL, 0, NULL, 0, at(0), &call, &step));
    return call;
}

static void succeed(redial_call *call) {
    OK(redial_call_respond(call, 1, 200, NULL, 0, NULL, 0, true, at(0), &step));
    CHECK(step.kind == REDIAL_STEP_DONE);
}

// 0 if there is none.
static uint64_t next_woken(void) {
    uint64_t token = 0;
    CHECK(redial_retrier_take_woken(retrier, &token, 1) == (token != 0));
    return token;
}

TEST(a_freed_slot_wakes_the_call_of_highest_priority) {
    retrier = retrier_of(HTTP("\"max_in_flight\": 1"));
    redial_call *first = start((redial_options){0}), *low = start((redial_options){.token = 1});
    CHECK(step.kind == REDIAL_STEP_WAIT && step.is_new && !step.woken && step.call_id == 2);
    CHECK(EQUAL(redial_wait_reason_name(step.wait_reason), "concurrency") && !poll_at(low, 0).is_new);
    redial_call *high = start((redial_options){.token = 2, .priority = 1});
    redial_usage usage = usage_of(retrier, at(0));
    CHECK(usage.in_flight == 1 && usage.has_max_in_flight && usage.max_in_flight == 1);
    CHECK(usage.waiting == 2 && usage.held_by == REDIAL_WAIT_CONCURRENCY && redial_call_id(high) == 3);

    succeed(first);
    CHECK(step.woken && step.holds_slot && !redial_retrier_take_woken(retrier, NULL, 1));
    CHECK(next_woken() == 2 && !next_woken());
    CHECK(poll_at(high, 0).kind == REDIAL_STEP_SEND);

    OK(redial_call_reading(first, true, at(0)));
    succeed(high);
    CHECK(!step.woken && usage_of(retrier, at(0)).in_flight == 1);
    redial_call_free(first);
    CHECK(next_woken() == 1 && poll_at(low, 0).kind == REDIAL_STEP_SEND);
    redial_call_free(high), redial_call_free(low);
    redial_retrier_free(retrier);
}

TEST(a_keys_retrier_shares_its_state_and_its_wakes) {
    retrier = retrier_of(HTTP("\"rate_limit\": {\"requests\": 1, \"per_ms\": 60000}"));
    uint64_t label = redial_label(TEXT("tenant"));
    CHECK(label && label != redial_label(TEXT("other")));
    redial_call_free(start((redial_options){.key = label}));
    redial_call *waiting = start((redial_options){.key = label, .token = 7});
    CHECK(step.wait_reason == REDIAL_WAIT_RATE_LIMIT && step.expected_ns >= 60 * SECOND);

    redial_retrier *key;
    OK(redial_retrier_key(retrier, label, &key));
    CHECK(usage_of(key, at(0)).sends == 1 && usage_of(retrier, at(0)).keys == 1);
    redial_policy *unlimited = policy_of("{\"extends\": \"http\"}");
    OK(redial_retrier_set_limits(key, unlimited, at(0)));
    uint64_t token;
    CHECK(redial_retrier_take_woken(key, &token, 1) == 1 && token == 7);
    CHECK(poll_at(waiting, 0).kind == REDIAL_STEP_SEND);
    redial_policy_free(unlimited);
    redial_call_free(waiting);
    redial_retrier_free(key), redial_retrier_free(retrier);
}

TEST(a_corrected_cost_makes_room) {
    retrier = retrier_of(HTTP("\"rate_limit\": {\"cost\": 100, \"per_ms\": 60000}"));
    redial_options options = {.flags = REDIAL_OPTION_COST, .cost = 60, .token = 1};
    redial_call *first = start(options);
    succeed(first);
    CHECK(step.has_charge && !step.holds_slot);
    redial_charge charge = step.charge;
    redial_call *second = start(options);
    CHECK(step.kind == REDIAL_STEP_WAIT);
    OK(redial_retrier_correct_cost(retrier, &charge, 40, at(0)));
    CHECK(next_woken() == 1 && poll_at(second, 0).kind == REDIAL_STEP_SEND);
    redial_call_free(first), redial_call_free(second);
    redial_retrier_free(retrier);
}

TEST(a_deadlines_stop_names_the_limit) {
    retrier = retrier_of(HTTP("\"deadline_ms\": 30000, \"rate_limit\": {\"requests\": 1, \"per_ms\": 60000}"));
    redial_policy *policy, *none = policy_of("{}");
    OK(redial_retrier_policy(retrier, &policy));
    CHECK(redial_policy_deadline_ns(policy) == 30 * SECOND && redial_policy_deadline_ns(none) == UINT64_MAX);
    redial_policy_free(policy), redial_policy_free(none);

    redial_call_free(start((redial_options){0}));
    redial_call *late = start((redial_options){0});
    redial_stop *stop;
    OK(redial_call_stop(late, &stop));
    CHECK(stop->reason == REDIAL_STOP_DEADLINE && stop->held_by == REDIAL_WAIT_RATE_LIMIT);
    CHECK(stop->call_id == 2 && !stop->forbids_retry);
    redial_stop_free(stop);
    redial_call_free(late);
    redial_retrier_free(retrier);
}

TEST(usage_shows_an_advertised_limit) {
    retrier = retrier_of("{\"extends\": \"http\"}");
    redial_call *call = start((redial_options){0});
    CHECK(!usage_of(retrier, at(0)).has_advertised_remaining);
    OK(redial_call_respond(call, 1, 200, TEXT("HTTP/2 200\r\nRateLimit: \"a\";r=42;t=60\r\n\r\n"), NULL, 0,
                           true, at(0), &step));
    redial_usage usage = usage_of(retrier, at(0));
    CHECK(usage.has_advertised_remaining && usage.advertised_remaining == 42);
    CHECK(!usage.has_learned_rate && !usage.has_learned_in_flight && !usage.has_outage_for);
    redial_call_free(call);
    redial_retrier_free(retrier);
}
