// Many calls on one multi: the queue as it reaches a server.

#include <time.h>

#include "drivers.h"

static redial_retrier *retrier;
static redial_curl_multi *multi;

// What became of a call.
typedef struct {
    redial_curl_call *call;
    // 1 for the first call to end, and so on.
    int place;
    redial_curl_response response;
    bool pauses;
    size_t written;
} outcome;

static outcome outcomes[8];
static int started, ended;

static void set_up(const char *policy, const char *steps) {
    retrier = retrier_of(policy);
    CHECK((multi = redial_curl_multi_new(retrier)));
    curl_easy_setopt(redial_curl_multi_model(multi), CURLOPT_PROXY, "");
    mock_script(&server, steps);
}

static void tear_down(void) {
    redial_curl_multi_free(multi);
    redial_retrier_free(retrier);
    CHECK(ended == started);
    for (int i = 0; i < started; i++) redial_curl_response_free(&outcomes[i].response);
    memset(outcomes, 0, sizeof outcomes);
    started = ended = 0;
}

#define MULTI_TEST(name) TEST_BETWEEN(NULL, name, tear_down)

static void on_end(redial_curl_response *response, void *data) {
    outcome *o = data;
    CHECK(!o->place);
    o->place = ++ended;
    o->response = *response;
    *response = (redial_curl_response){0};
}

static size_t write_or_pause(char *bytes, size_t size, size_t count, void *data) {
    (void)bytes;
    outcome *o = data;
    if (o->pauses) return CURL_WRITEFUNC_PAUSE;
    o->written += size * count;
    return size * count;
}

static outcome *start(redial_curl_request request) {
    outcome *o = request.write_data = &outcomes[started++];
    if (!request.url) request.url = server.url;
    CHECK((o->call = redial_curl_multi_start(multi, &request, on_end, o)));
    return o;
}

static void turn(void) {
    int running;
    CURLM *curl = redial_curl_multi_handle(multi);
    CHECK(!curl_multi_poll(curl, NULL, 0, 10, NULL) && !curl_multi_perform(curl, &running));
    redial_curl_multi_advance(multi);
}

static bool is_done(const outcome *o) { return o->place && !o->response.message; }

static void run(void) { CHECK(redial_curl_multi_run(multi) == CURLM_OK); }

static redial_usage usage(void) { return usage_of(retrier, redial_clock_now()); }

MULTI_TEST(calls_go_by_priority_and_then_by_age) {
    set_up(ONE_AT_A_TIME, "[{}]");
    const int priorities[] = {0, 0, -1, 0, 5, 0}, places[] = {1, 3, 6, 4, 2, 5};
    for (int i = 0; i < 6; i++) start((redial_curl_request){.options.priority = priorities[i]});
    redial_curl_multi_advance(multi);
    CHECK(usage().in_flight == 1 && usage().waiting == 5 && usage().held_by == REDIAL_WAIT_CONCURRENCY);
    run();
    for (int i = 0; i < 6; i++) CHECK(is_done(&outcomes[i]) && outcomes[i].place == places[i]);
}

MULTI_TEST(a_body_holds_its_slot_only_while_it_is_read) {
    set_up(ONE_AT_A_TIME, "[{'body': 'stalls', 'stall_after': 2}, {}]");
    outcome *reader = start((redial_curl_request){.write = write_or_pause});
    while (!reader->written) turn();
    outcome *next = start((redial_curl_request){0});
    turn();
    CHECK(usage().sends == 1 && usage().in_flight == 1);
    redial_curl_call_cancel(reader->call);
    run();
    CHECK(reader->response.error == CURLE_ABORTED_BY_CALLBACK && is_done(next));

    mock_script(&server, "[{'fill_to': 100000}]");
    outcome *paused = start((redial_curl_request){.write = write_or_pause});
    paused->pauses = true;
    next = start((redial_curl_request){0});
    while (!next->place) turn();
    CHECK(is_done(next) && !paused->place && usage().in_flight == 0);
    paused->pauses = false;
    redial_curl_call_resume(paused->call);
    run();
    CHECK(is_done(paused) && paused->written == 100000);
}

MULTI_TEST(bytes_that_were_read_for_the_decision_wait_out_a_pause) {
    set_up(RULED("{\"status\": 200, \"tag\": \"busy\", \"action\": \"retry\"}", ", \"tag\": \"/error\""),
           "[{'body': '{`error`: `busy`}', 'headers': [['content-type', 'application/json']]}, "
           " {'body': '{`data`: 1}', 'headers': [['content-type', 'application/json']]}]");
    outcome *o = start((redial_curl_request){.write = write_or_pause});
    o->pauses = true;
    while (usage().sends < 2 && !o->place) turn();
    for (int i = 0; i < 20; i++) turn();
    CHECK(!o->place);
    o->pauses = false;
    redial_curl_call_resume(o->call);
    run();
    CHECK(is_done(o) && o->written == 11 && !o->response.body.data && mock_count(&server) == 2);
}

static int note_head(CURL *easy, curl_infotype type, char *text, size_t len, void *has_come) {
    (void)easy, (void)text;
    if (type == CURLINFO_HEADER_IN && len == 2) *(bool *)has_come = true;
    return 0;
}

MULTI_TEST(a_rule_waits_for_a_body_no_longer_than_the_attempt) {
    set_up("{\"extends\": \"http\", \"attempt_timeout_ms\": 4000, "
           "\"rules\": [{\"status\": 200, \"body\": {\"/error\": \"busy\"}, \"action\": \"retry\"}]}",
           "[{'body': '{}', 'stall_after': 1, 'headers': [['content-type', 'application/json']]}]");
    bool has_head = false;
    start((redial_curl_request){.debug = note_head, .debug_data = &has_head});
    while (!has_head) turn();
    CHECK(redial_curl_multi_advance(multi) <= 4000);
}

static size_t hold_up_the_loop(char *bytes, size_t size, size_t count, void *data) {
    if (!((outcome *)data)->written) nanosleep(&(struct timespec){.tv_sec = 4}, NULL);
    return write_or_pause(bytes, size, count, data);
}

MULTI_TEST(a_loop_that_is_held_up_loses_no_body) {
    set_up(POLICY(", \"body_idle_ms\": 3000"), "[{'fill_to': 1000, 'drip': {'bytes': 100, 'every_ms': 100}}]");
    outcome *steady = start((redial_curl_request){.write = write_or_pause});
    while (!steady->written) turn();
    outcome *slow = start((redial_curl_request){.write = hold_up_the_loop});
    run();
    CHECK(is_done(steady) && steady->written == 1000 && is_done(slow));
}

MULTI_TEST(libcurls_queue_is_no_part_of_the_connect_timeout) {
    set_up(POLICY(", \"max_attempts\": 1"), "[{'delay_ms': 10500}, {}]");
    curl_multi_setopt(redial_curl_multi_handle(multi), CURLMOPT_MAX_HOST_CONNECTIONS, 1L);
    outcome *slow = start((redial_curl_request){.body = "a"}), *queued = start((redial_curl_request){.body = "b"});
    run();
    CHECK(is_done(slow) && is_done(queued) && mock_count(&server) == 2);
}

MULTI_TEST(a_corrected_cost_wakes_the_next_call) {
    set_up(POLICY(", \"rate_limit\": {\"cost\": 1000, \"per_ms\": 3600000}"), "[{}]");
    redial_curl_request request = {.options = {.flags = REDIAL_OPTION_COST, .cost = 600}};
    outcome *first = start(request), *second = start(request);
    while (!first->place) turn();
    CHECK(is_done(first) && first->response.has_charge && usage().sends == 1);
    OK(redial_retrier_correct_cost(retrier, &first->response.charge, 10, redial_clock_now()));
    redial_curl_wake(retrier);
    run();
    CHECK(is_done(second));
}

static void start_another(redial_curl_response *response, void *left) {
    CHECK(response->error == CURLE_BAD_FUNCTION_ARGUMENT);
    if (--*(int *)left) CHECK(redial_curl_multi_start(multi, &(redial_curl_request){0}, start_another, left));
}

MULTI_TEST(an_end_may_start_a_call) {
    set_up(POLICY(""), "[{}]");
    int left = 100000;
    CHECK(redial_curl_multi_start(multi, &(redial_curl_request){0}, start_another, &left));
    run();
    CHECK(left == 0);
}

MULTI_TEST(freeing_a_multi_cancels_its_calls) {
    set_up(ONE_AT_A_TIME, "[{'fault': 'hang'}]");
    outcome *sent = start((redial_curl_request){0}), *waiting = start((redial_curl_request){0});
    while (!mock_count(&server)) turn();
    outcome *unseen = start((redial_curl_request){0});
    redial_curl_multi_free(multi);
    multi = NULL;
    CHECK(sent->response.stop->may_have_run && !waiting->response.stop->may_have_run);
    CHECK(unseen->response.stop->reason == REDIAL_STOP_CANCELLED && usage().waiting == 0);
}
