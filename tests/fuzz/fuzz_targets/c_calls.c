// Plays a script of calls on a few objects. Handles may be NULL, and are freed in any order.
#include <redial.h>
#include <stdlib.h>
#include <string.h>

enum { CALLS = 4 };

typedef struct {
    const uint8_t *next, *end;
    redial_now now;
    redial_policy *policy;
    redial_retrier *retrier;
    redial_timeline *timeline;
    redial_call *calls[CALLS];
    redial_charge charge;
} world;

static uint8_t byte(world *w) { return w->next < w->end ? *w->next++ : 0; }

// Of any magnitude, from two bytes.
static uint64_t number(world *w) {
    uint64_t digits = (uint64_t)(int8_t)byte(w);
    return digits << byte(w) % 64;
}

static redial_bytes bytes(world *w) {
    size_t len = byte(w), left = (size_t)(w->end - w->next);
    redial_bytes taken = {(const char *)w->next, len < left ? len : left};
    w->next += taken.len;
    return taken;
}

static int32_t status(world *w) {
    static const int32_t usual[] = {200, 429, 503, 529, 504, 303, 100};
    uint8_t choice = byte(w) % 8;
    return choice < 7 ? usual[choice] : (int32_t)number(w);
}

static redial_options options(world *w) {
    redial_options o = {.size = sizeof o, .flags = byte(w)};
    o.flags |= byte(w) % 8 * REDIAL_OPTION_FOLLOW_NONE; // and the two flags above it
    o.max_attempts = byte(w);
    o.deadline_ns = number(w);
    o.attempt_timeout_ns = number(w);
    o.min_attempt_ns = number(w);
    o.token = byte(w) % 4;
    o.key = byte(w) % 3;
    o.scope = byte(w) % 3;
    o.cost = number(w);
    o.routes = number(w);
    o.priority = (int32_t)number(w);
    // Mostly valid, so that calls get made.
    if (byte(w) % 4 == 0) return o;
    if (!(o.flags & REDIAL_OPTION_MAX_ATTEMPTS)) o.max_attempts = 0;
    if (!(o.flags & REDIAL_OPTION_DEADLINE)) o.deadline_ns = 0;
    if (!(o.flags & REDIAL_OPTION_ATTEMPT_TIMEOUT)) o.attempt_timeout_ns = 0;
    if (!(o.flags & REDIAL_OPTION_MIN_ATTEMPT)) o.min_attempt_ns = 0;
    if (!(o.flags & REDIAL_OPTION_COST)) o.cost = 0;
    return o;
}

static void require(bool holds) {
    if (!holds) abort();
}

// Any code but a panic is a fair answer to a random call.
static bool ok(redial_result result) {
    require(result != REDIAL_ERR_PANIC);
    return result == REDIAL_OK;
}

static void finish(redial_stop *stop) {
    if (stop) require(strlen(stop->message) > 0 && stop->body.len <= REDIAL_MAX_BODY);
    redial_stop_free(stop);
}

static void new_policy(world *w) {
    static const char tight[] =
        "{\"rate_limit\":{\"requests\":2,\"per_ms\":1000},\"quota\":{\"per_month\":9,\"enforce\":true},"
        "\"extends\":\"openai\",\"max_in_flight\":2,\"breaker\":{\"failures\":2,\"open_ms\":500},\"retry_budget\":{\"retries\":2}}";
    redial_policy_free(w->policy);
    redial_bytes json = byte(w) % 2 ? bytes(w) : (redial_bytes){tight, sizeof tight - 1};
    redial_text error;
    require(ok(redial_policy_from_json(json.data, json.len, &w->policy, &error)) == !error.data);
    redial_text_free(&error);
}

static void save_and_restore(world *w) {
    redial_text saved;
    if (ok(redial_retrier_save(w->retrier, w->now, &saved)) && w->policy) {
        redial_retrier_free(w->retrier);
        w->now.unix_ns = (int64_t)((uint64_t)w->now.unix_ns + number(w));
        require(ok(redial_retrier_restore(w->policy, 1, saved.data, saved.len, w->now, &w->retrier, NULL)));
    }
    redial_text_free(&saved);
}

static void respond(world *w, redial_call *call) {
    int32_t code = status(w);
    redial_bytes head = bytes(w), body = bytes(w);
    if (byte(w) % 2) {
        ok(redial_call_handle_response(call, redial_call_attempts(call), code, head.data, head.len, body.data,
                                       body.len, w->now));
        return;
    }
    redial_options o = options(w);
    redial_situation situation = {.size = sizeof situation, .attempt = (uint32_t)number(w), .now = w->now};
    redial_decision decision = {.size = sizeof decision};
    redial_stop *stop;
    ok(redial_decide_response(w->policy, &o, &situation, code, head.data, head.len, body.data, body.len,
                              &decision, &stop));
    finish(stop);
}

static void start_call(world *w, redial_call **call) {
    static const char chat[] = "https://api.openai.com/v1/chat/completions";
    redial_options o = options(w);
    redial_bytes method = {"POST", 4}, url = {chat, sizeof chat - 1};
    if (byte(w) % 2) method = bytes(w), url = bytes(w);
    redial_bytes head = bytes(w), body = bytes(w);
    redial_policy_reads_request_body(w->policy, method.data, method.len, url.data, url.len);
    if (byte(w) % 2) {
        ok(redial_options_describe(&o, w->policy, method.data, method.len, url.data, url.len, head.data,
                                   head.len, body.data, body.len));
    }
    redial_step step = {.size = sizeof step};
    redial_call_free(*call);
    bool started = ok(redial_call_start(w->retrier, byte(w) % 2 ? &o : NULL, method.data, method.len, url.data,
                                        url.len, head.data, head.len, body.data, body.len, w->now, call, &step));
    require(started == (*call != NULL));
}

static void respond_so_far(world *w, redial_call *call) {
    int32_t code = status(w);
    redial_bytes head = bytes(w), body = bytes(w);
    bool more = byte(w) % 2;
    redial_policy_needs_body(w->policy, NULL, code, head.data, head.len, body.data, body.len);
    redial_step step = {.size = sizeof step};
    ok(redial_call_respond(call, redial_call_attempts(call), code, head.data, head.len, body.data, body.len,
                           more, w->now, &step));
    require(more || !step.needs_body);
    if (step.has_charge) w->charge = step.charge;
}

static void follow_redirect(world *w, redial_call *call) {
    int32_t code = 300 + byte(w) % 10;
    redial_bytes method = bytes(w), from = bytes(w), to = bytes(w);
    uint32_t hop = redial_redirect(code, method.data, method.len, byte(w) % 2, from.data, from.len, to.data,
                                   to.len, 0);
    require(!hop || hop & REDIAL_HOP_FOLLOW);
    redial_header_is_harmless(method.data, method.len);
    ok(redial_call_redirected(call, code));
}

static void feed_attempt(world *w, redial_call **call) {
    static const char *const urls[] = {"", "https://a/x", "https://a/y", "https://b/x"};
    const char *from = urls[byte(w) % 4], *to = urls[byte(w) % 4];
    int32_t code = byte(w) % 2 ? status(w) : 300 + byte(w) % 10;
    redial_step step = {.size = sizeof step};
    switch (byte(w) % 8) {
    case 0: ok(redial_call_on_failure(*call, byte(w) % 6, w->now, &step)); break;
    case 1: ok(redial_call_on_refusal(*call, byte(w) % 2, w->now, &step)); break;
    case 2: redial_call_on_progress(*call, number(w), w->now); break;
    case 3: ok(redial_call_decline(*call)); break;
    case 4: ok(redial_call_on_client_redirect(*call, code, from, strlen(from), to, strlen(to))); break;
    default: {
        redial_bytes head = bytes(w), body = bytes(w);
        uint32_t flags = byte(w) % 4;
        bool taken = ok(redial_call_on_response(*call, code, head.data, head.len, body.data, body.len, from,
                                                strlen(from), to, strlen(to), flags, w->now, &step));
        if (taken && step.kind == REDIAL_STEP_DONE && flags & REDIAL_RESPONSE_FREE_IF_DONE && !step.holds_slot) *call = NULL;
    }
    }
}

static void correct_cost(world *w) {
    uint8_t damaged = byte(w) % 8;
    if (damaged < 4) w->charge.bits[damaged] = number(w);
    ok(redial_retrier_correct_cost(w->retrier, &w->charge, number(w), w->now));
}

static void move_to_key(world *w) {
    redial_bytes label = bytes(w);
    redial_retrier *key;
    if (!ok(redial_retrier_key(w->retrier, label.len ? redial_label(label.data, label.len) : 1, &key))) return;
    redial_retrier_free(w->retrier);
    w->retrier = key;
}

static void take_woken(world *w) {
    uint64_t tokens[2];
    size_t count = redial_retrier_take_woken(w->retrier, tokens, 2);
    for (size_t i = 0; i < count; i++) require(tokens[i] > 0 && tokens[i] < 4);
}

static void poll_call(world *w, redial_call *call) {
    redial_step step = {.size = sizeof step};
    if (!ok(redial_call_poll(call, w->now, &step))) return;
    require(step.kind != REDIAL_STEP_WAIT || step.delay_ns > 0);
    redial_stop *stop;
    require(ok(redial_call_stop(call, &stop)) == (step.kind == REDIAL_STEP_STOP));
    finish(stop);
}

static void move_timeline(world *w) {
    if (byte(w) % 4 == 0) {
        redial_capture_times times = {.size = sizeof times, .work_ns = number(w)};
        times.classification_ns = number(w);
        redial_timeline_free(w->timeline);
        ok(redial_timeline_new(byte(w) % 4, &times, w->now, &w->timeline));
    }
    ok(redial_timeline_handle(w->timeline, byte(w) % 8, w->now));
    redial_capture capture = {.size = sizeof capture};
    ok(redial_timeline_poll(w->timeline, w->now, &capture));
    redial_bytes url = bytes(w);
    redial_text body;
    ok(redial_timeline_body(w->timeline, url.data, url.len, &body));
    redial_text_free(&body);
}

static void act(world *w) {
    uint8_t choice = byte(w);
    redial_call **call = &w->calls[choice / 32 % CALLS];
    switch (choice % 32) {
    case 0: new_policy(w); break;
    case 1:
        redial_retrier_free(w->retrier);
        ok(redial_retrier_new(w->policy, byte(w), &w->retrier));
        break;
    case 2: {
        redial_options o = options(w);
        redial_call_free(*call);
        ok(redial_call_new(w->retrier, byte(w) % 2 ? &o : NULL, w->now, call));
        break;
    }
    case 3: respond(w, *call); break;
    case 4: {
        uint32_t attempt = byte(w) % 4;
        ok(redial_call_handle_failure(*call, attempt, byte(w) % 6, w->now));
        break;
    }
    case 5: ok(redial_call_cancel(*call, w->now)); break;
    case 6: w->now.monotonic_ns += number(w); break;
    case 7: w->now.unix_ns = (int64_t)((uint64_t)w->now.unix_ns + number(w)); break;
    case 8: save_and_restore(w); break;
    case 9: {
        redial_usage usage = {.size = sizeof usage};
        if (ok(redial_retrier_usage(w->retrier, w->now, &usage))) require(usage.waiting <= CALLS);
        break;
    }
    case 10: ok(redial_retrier_set_month_count(w->retrier, number(w), w->now)); break;
    case 11: ok(redial_retrier_lift_pause(w->retrier)); break;
    case 12: move_timeline(w); break;
    case 13: start_call(w, call); break;
    case 14: respond_so_far(w, *call); break;
    case 15: follow_redirect(w, *call); break;
    case 16: ok(redial_call_reading(*call, byte(w) % 2, w->now)); break;
    case 17: correct_cost(w); break;
    case 18: move_to_key(w); break;
    case 19: take_woken(w); break;
    case 20: ok(redial_retrier_set_limits(w->retrier, w->policy, w->now)); break;
    case 21: case 22: case 23: feed_attempt(w, call); break;
    default: poll_call(w, *call);
    }
}

void play(const uint8_t *script, size_t len) {
    world w = {.next = script, .end = script + len, .now = {0, 1773576000000000000}};
    while (w.next < w.end) act(&w);
    redial_policy_free(w.policy);
    redial_retrier_free(w.retrier);
    redial_timeline_free(w.timeline);
    for (int i = 0; i < CALLS; i++) redial_call_free(w.calls[i]);
}
