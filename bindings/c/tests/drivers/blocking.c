// The blocking driver, in what the wire table can't say.

#include "drivers.h"

static redial_retrier *retrier;
static redial_curl *client;
static redial_curl_request request;
static redial_curl_response response;

static void tear_down(void) {
    redial_curl_response_free(&response);
    redial_curl_free(client);
    redial_retrier_free(retrier);
    client = NULL, retrier = NULL;
}

static void use_policy(const char *policy) {
    tear_down();
    retrier = retrier_of(policy);
    CHECK((client = redial_curl_new(retrier)));
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_PROXY, "");
    request = (redial_curl_request){.url = server.url, .body = "hello", .body_len = 5};
}

static void set_up(void) { use_policy(POLICY("")); }

#define BLOCKING_TEST(name) TEST_BETWEEN(set_up, name, tear_down)

static bool perform(void) {
    redial_curl_response_free(&response);
    return redial_curl_perform(client, &request, &response);
}

static bool stops_as(redial_stop_reason reason) {
    return !perform() && response.stop && response.stop->reason == reason;
}

static void reconnect(const redial_step *step, const redial_call *call, void *waits) {
    if (step->kind != REDIAL_STEP_WAIT) return;
    CHECK(step->wait_reason == REDIAL_WAIT_BACKOFF && redial_call_status(call) == 0);
    ++*(int *)waits;
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_CONNECT_TO, NULL);
}

BLOCKING_TEST(a_refused_connection_is_retried) {
    // What this request sends must not be held against the next one.
    mock_script(&server, "[{}]");
    CHECK(perform());

    char detour[40];
    snprintf(detour, sizeof detour, "::%s", refusing);
    struct curl_slist connect_to = {.data = detour};
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_CONNECT_TO, &connect_to);
    int waits = 0;
    request.hook = reconnect;
    request.hook_data = &waits;
    CHECK(perform() && waits == 1 && mock_count(&server) == 2);
}

BLOCKING_TEST(a_failure_gives_libcurls_own_error) {
    request.url = refusing;
    CHECK(stops_as(REDIAL_STOP_ATTEMPTS_EXHAUSTED) && !response.stop->may_have_run);
    CHECK(response.error == CURLE_COULDNT_CONNECT && response.status == 0);

    request.url = "http://127.0.0.1:port/";
    CHECK(stops_as(REDIAL_STOP_REJECTED) && response.error == CURLE_URL_MALFORMAT);
    CHECK(response.stop->attempts == 1);
}

static bool is_refused_for(const char *cause, redial_curl_request invalid) {
    request = invalid;
    return !perform() && !response.stop && strstr(response.message, cause);
}

BLOCKING_TEST(an_invalid_request_is_explained_and_not_sent) {
    typedef redial_curl_request bad;
    mock_script(&server, "[{}]");
    const char *url = server.url;
    struct curl_slist two_lines = {.data = "x-expand-api-key: a\r\nx-other: b"};
    CHECK(is_refused_for("no URL", (bad){0}));
    CHECK(is_refused_for("no body", (bad){.url = url, .body_len = 1}));
    CHECK(is_refused_for("method", (bad){.url = url, .method = "GET /"}));
    CHECK(is_refused_for("line break", (bad){.url = url, .headers = &two_lines}));
    CHECK(is_refused_for("flag", (bad){.url = url, .options = {.max_attempts = 2}}));
    CHECK(response.error == CURLE_BAD_FUNCTION_ARGUMENT && mock_count(&server) == 0);
}

BLOCKING_TEST(a_url_with_no_scheme_is_https) {
    request.url = refusing;
    CHECK(!perform());
    char *url;
    curl_easy_getinfo(redial_curl_handle(client), CURLINFO_EFFECTIVE_URL, &url);
    CHECK(strstr(url, "https://") == url);
}

BLOCKING_TEST(a_tunnel_that_a_proxy_refuses_has_sent_nothing) {
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_PROXY, server.base);
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_NOPROXY, "");
    request.url = refusing;
    CHECK(stops_as(REDIAL_STOP_ATTEMPTS_EXHAUSTED) && !response.stop->may_have_run);
    long proxy_status = 0;
    curl_easy_getinfo(redial_curl_handle(client), CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    CHECK(proxy_status == 404 && response.status == 0);
}

BLOCKING_TEST(a_request_inherits_nothing_from_the_one_before) {
    mock_script(&server, "[{'body': 'text'}]");
    request.headers = &(struct curl_slist){.data = "x-expand-api-key: secret"};
    CHECK(perform());
    mock_script(&server, "[{'body': 'text'}]");
    request = (redial_curl_request){.url = server.url, .method = "HEAD"};
    CHECK(perform() && !response.body.data && !response.message);
    request.method = "POST";
    CHECK(perform() && EQUAL(response.body.data, "text"));
    const char *arrivals = mock_arrivals(&server);
    CHECK(strstr(arrivals, "\"HEAD\"") && strstr(arrivals, "[\"content-length\",\"0\"]"));
    CHECK(!strstr(arrivals, "secret") && !strstr(arrivals, "hello"));
}

static size_t read_file(char *bytes, size_t size, size_t count, void *file) {
    return fread(bytes, size, count, file);
}

static bool rewind_file(void *file) { return fseek(file, 0, SEEK_SET) == 0; }

static bool fail_to_rewind(void *file) { return (void)file, false; }

BLOCKING_TEST(a_stream_is_sent_once_unless_it_can_be_rewound) {
    FILE *file = fmemopen("stream", 6, "r");
    request = (redial_curl_request){.url = server.url, .read = read_file, .read_data = file};
    mock_script(&server, "[{'status': 408}, {}]");
    CHECK(stops_as(REDIAL_STOP_ATTEMPTS_EXHAUSTED) && mock_count(&server) == 1);

    rewind(file);
    request.rewind = rewind_file;
    mock_script(&server, "[{'status': 408}, {}]");
    CHECK(perform() && mock_count(&server) == 2);
    const char *first = strstr(mock_arrivals(&server), "\"body\":\"stream\"");
    CHECK(first && strstr(first + 1, "\"body\":\"stream\""));

    rewind(file);
    mock_script(&server, "[{'status': 307, 'headers': [['Location', 'test']]}, {}]");
    CHECK(perform() && mock_count(&server) == 2);
    CHECK((first = strstr(mock_arrivals(&server), "\"stream\"")) && strstr(first + 1, "\"stream\""));

    rewind(file);
    request.rewind = fail_to_rewind;
    mock_script(&server, "[{'status': 408}, {}]");
    CHECK(!perform() && response.error == CURLE_SEND_FAIL_REWIND && mock_count(&server) == 1);
    fclose(file);
}

static size_t count_bytes(char *bytes, size_t size, size_t count, void *total) {
    (void)bytes;
    *(size_t *)total += size * count;
    return size * count;
}

BLOCKING_TEST(only_the_answer_is_streamed) {
    size_t total = 0;
    request.write = count_bytes;
    request.write_data = &total;
    request.headers = &(struct curl_slist){.data = "Expect: 100-continue"};
    mock_script(&server, "[{'status': 408, 'body': 'no'}, {'pad_to': 100000}]");
    CHECK(perform() && total == 100000 && !response.body.data);
    CHECK(strstr(response.headers.data, "HTTP/1.1 200") == response.headers.data);
}

BLOCKING_TEST(a_success_that_is_retried_is_not_streamed) {
    use_policy(RULED("{\"status\": 202, \"action\": \"retry\"}", ""));
    size_t total = 0;
    request = (redial_curl_request){.url = server.url, .write = count_bytes, .write_data = &total};
    mock_script(&server, "[{'status': 202, 'body': 'soon'}, {'body': 'now'}]");
    CHECK(perform() && total == 3 && mock_count(&server) == 2);
}

static size_t pause_writing(char *bytes, size_t size, size_t count, void *data) {
    (void)bytes, (void)size, (void)count, (void)data;
    return CURL_WRITEFUNC_PAUSE;
}

BLOCKING_TEST(a_pause_that_nobody_can_end_ends_the_call) {
    request.write = pause_writing;
    mock_script(&server, "[{'body': 'text'}]");
    CHECK(!perform() && response.error == CURLE_ABORTED_BY_CALLBACK);
}

static void note_step(const redial_step *step, const redial_call *call, void *steps) {
    static const char letters[] = {[REDIAL_STEP_SEND] = 's', [REDIAL_STEP_WAIT] = 'w',
                                   [REDIAL_STEP_DONE] = 'd', [REDIAL_STEP_STOP] = 'x'};
    char *end = strchr(steps, '\0');
    sprintf(end, "%c%d:%d ", letters[step->kind], (int)step->call_id, redial_call_status(call));
}

BLOCKING_TEST(the_hook_is_told_of_each_send_wait_and_end_once) {
    char steps[256] = "";
    request.hook = note_step;
    request.hook_data = steps;
    mock_script(&server, "[{'status': 408, 'headers': [['retry-after-ms', '900']]}, {}, {'status': 400}]");
    CHECK(perform() && !perform());
    CHECK(EQUAL(steps, "s1:0 w1:408 s1:408 d1:200 s2:0 x2:400 "));
}

static int count_heads(CURL *easy, curl_infotype type, char *text, size_t len, void *count) {
    (void)easy, (void)text, (void)len;
    *(int *)count += type == CURLINFO_HEADER_OUT;
    return 0;
}

BLOCKING_TEST(libcurls_trace_reaches_debug) {
    int heads = 0;
    request = (redial_curl_request){.url = server.url, .debug = count_heads, .debug_data = &heads};
    mock_script(&server, "[{'status': 408}, {}]");
    CHECK(perform() && heads == 2);
}

BLOCKING_TEST(a_timeout_in_a_body_says_whose_it_is) {
    mock_script(&server, "[{'body': 'stalls', 'stall_after': 2}]");
    CHECK(!curl_easy_setopt(redial_curl_handle(client), CURLOPT_TIMEOUT_MS, 4000L));
    CHECK(!perform() && !response.stop && response.error == CURLE_OPERATION_TIMEDOUT);
    CHECK(EQUAL(response.message, curl_easy_strerror(response.error)));

    use_policy(POLICY(", \"body_idle_ms\": 100"));
    CHECK(!perform() && !response.stop && response.error == CURLE_OPERATION_TIMEDOUT);
    CHECK(strstr(response.message, "body_idle_ms"));
}

BLOCKING_TEST(the_handles_credentials_stay_at_the_origin) {
    mock other = mock_start(mock_program);
    mock_script(&other, "[{}]");
    char steps[256];
    snprintf(steps, sizeof steps, "[{'status': 303, 'headers': [['Location', '%s']]}]", other.url);
    CURL *easy = redial_curl_handle(client);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_COOKIE, "session=secret");
    curl_easy_setopt(easy, CURLOPT_USERPWD, "user:secret");
    curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, "secret");
    const long schemes[] = {CURLAUTH_BASIC, CURLAUTH_BEARER};
    for (int i = 0; i < 2; i++) {
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, schemes[i]);
        mock_script(&server, steps);
        CHECK(perform() && response.status == 200 && mock_count(&other) == i + 1);
        CHECK(strstr(mock_arrivals(&server), "authorization") && strstr(mock_arrivals(&server), "secret"));
        CHECK(!strstr(mock_arrivals(&other), "authorization") && !strstr(mock_arrivals(&other), "secret"));
    }
    mock_stop(&other);
}

BLOCKING_TEST(a_redirects_location_is_sent_as_it_is_written) {
    mock_script(&server, "[{'status': 302, 'headers': [['Location', 'test?sig=a%2Fb+c%3D&x=1']]}, {}]");
    request = (redial_curl_request){.url = server.url};
    char *url;
    CHECK(perform() && !curl_easy_getinfo(redial_curl_handle(client), CURLINFO_EFFECTIVE_URL, &url));
    CHECK(EQUAL(strchr(url, '?'), "?sig=a%2Fb+c%3D&x=1"));
}

// No server here speaks HTTP/3, so these are libcurl's words for it, played to the driver's reader.
int rdc_on_trace(CURL *easy, curl_infotype type, char *text, size_t len, void *handle);

static int play_trace(CURL *easy, curl_infotype type, char *text, size_t len, void *line) {
    (void)text, (void)len;
    char *handle;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &handle);
    return type == CURLINFO_HEADER_OUT ? rdc_on_trace(easy, CURLINFO_TEXT, line, strlen(line), handle) : 0;
}

BLOCKING_TEST(an_earlier_refusal_over_http3_resends_no_post) {
    request.debug = play_trace;
    request.debug_data = "REFUSED_STREAM, retrying a fresh connect";
    mock_script(&server, "[{'drop': true}, {}]");
    CHECK(perform() && mock_count(&server) == 2);

    set_up();
    request.debug = play_trace;
    mock_script(&server, "[{'drop': true}, {'drop': true}, {}]");
    request.debug_data = "HTTP/3 stream 0 refused by server, try again on a new connection";
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN));
    request.debug_data = "REFUSED_STREAM, retrying a fresh connect";
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN) && mock_count(&server) == 2);
}

BLOCKING_TEST(the_policy_reads_the_requests_body) {
    use_policy(POLICY(", \"cost\": {\"chars_per_unit\": 1}, \"rate_limit\": {\"cost\": 9, \"per_ms\": 1000}"));
    request.body_len = strlen(request.body = "{\"a\": \"text\"}");
    mock_script(&server, "[{}]");
    CHECK(perform() && response.has_charge);
}

BLOCKING_TEST(a_call_may_refuse_to_queue) {
    use_policy(POLICY(", \"rate_limit\": {\"requests\": 1, \"per_ms\": 60000}"));
    request.options.flags = REDIAL_OPTION_MAX_QUEUE;
    mock_script(&server, "[{}]");
    CHECK(perform() && stops_as(REDIAL_STOP_WAIT_TOO_LONG) && response.stop->held_by == REDIAL_WAIT_RATE_LIMIT);
}

BLOCKING_TEST(a_cancelled_client_sends_nothing_more) {
    mock_script(&server, "[{}]");
    redial_curl_cancel(client);
    for (int i = 0; i < 2; i++) CHECK(stops_as(REDIAL_STOP_CANCELLED) && !response.stop->may_have_run);
    CHECK(mock_count(&server) == 0 && usage_of(retrier, redial_clock_now()).sends == 0);
}
