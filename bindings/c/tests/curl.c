// The libcurl driver against mocks on loopback. Sends are counted at the server.

#include <arpa/inet.h>
#include <pthread.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "../curl/redial_curl.h"
#include "check.h"
#include "mock.h"

// Retries come soon, and whatever a test must cut short would last an hour.
#define POLICY                                                                                     \
    "{\"backoff\": {\"initial_ms\": 1}, \"max_wait_ms\": 7200000, \"attempt_timeout_ms\": 3600000}"
#define SCENE(test) (set_up(POLICY), RUN(test), tear_down())

static const char *program;
static mock server;
// A port of ours that nobody listens on.
static char refusing[32];

static redial_retrier *retrier;
static redial_curl *client;
static redial_curl_request request;
static redial_curl_response response;

static void set_up(const char *policy) {
    retrier = retrier_of(policy);
    CHECK((client = redial_curl_new(retrier)));
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_PROXY, "");
    request = (redial_curl_request){.url = server.url, .body = "hello", .body_len = 5};
}

static void tear_down(void) {
    redial_curl_response_free(&response);
    redial_curl_free(client);
    redial_retrier_free(retrier);
}

static bool perform(void) {
    redial_curl_response_free(&response);
    return redial_curl_perform(client, &request, &response);
}

static bool stops_as(redial_stop_reason reason) {
    return !perform() && response.stop && response.stop->reason == reason;
}

static void await_arrivals(const mock *watched, int count) {
    while (mock_count(watched) < count) nanosleep(&(struct timespec){.tv_nsec = 10 * MS}, NULL);
}

static void a_post_whose_warm_connection_dies_arrives_once(void) {
    mock_script(&server, "[{}, {'drop': true}, {}]");
    CHECK(perform());
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN) && response.stop->may_have_run);
    CHECK(mock_count(&server) == 2 && response.error == CURLE_GOT_NOTHING);
    CHECK(mock_number(&server, 0, "connection") == mock_number(&server, 1, "connection"));
}

static void *crash_on_second_arrival(void *doomed) {
    await_arrivals(doomed, 2);
    mock_kill(doomed);
    return NULL;
}

static void a_post_that_its_server_dies_under_is_not_taken_for_unsent(void) {
    mock doomed = mock_start(program);
    mock_script(&doomed, "[{}, {'delay_ms': 3600000}]");
    request.url = doomed.url;
    CHECK(perform());
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, crash_on_second_arrival, &doomed) == 0);
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN) && response.stop->attempts == 1);
    pthread_join(thread, NULL);
}

static void only_an_idempotent_request_is_sent_again_after_a_drop(void) {
    request.headers = &(struct curl_slist){.data = "Idempotency-Key: 7"};
    mock_script(&server, "[{'drop': true}, {}]");
    CHECK(perform() && mock_count(&server) == 2);

    request = (redial_curl_request){.url = server.url};
    mock_script(&server, "[{'drop': true}]");
    CHECK(stops_as(REDIAL_STOP_ATTEMPTS_EXHAUSTED) && mock_count(&server) == 3);
    CHECK(strstr(mock_arrivals(&server), "\"GET\"") && !strstr(mock_arrivals(&server), "hello"));

    request.options.flags = REDIAL_OPTION_NOT_IDEMPOTENT;
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN) && mock_count(&server) == 4);
}

static void reconnect(const redial_step *step, const redial_call *call, void *waits) {
    CHECK(step->wait_reason == REDIAL_WAIT_BACKOFF && redial_call_status(call) == 0);
    ++*(int *)waits;
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_CONNECT_TO, NULL);
}

static void a_refused_connection_is_retried(void) {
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

static void a_failure_gives_libcurls_own_error(void) {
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

static void an_invalid_request_is_explained_and_not_sent(void) {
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

static void a_url_with_no_scheme_is_https(void) {
    request.url = refusing;
    CHECK(!perform());
    char *url;
    curl_easy_getinfo(redial_curl_handle(client), CURLINFO_EFFECTIVE_URL, &url);
    CHECK(strstr(url, "https://") == url);
}

static void a_tunnel_that_a_proxy_refuses_has_sent_nothing(void) {
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_PROXY, server.base);
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_NOPROXY, "");
    request.url = refusing;
    CHECK(stops_as(REDIAL_STOP_ATTEMPTS_EXHAUSTED) && !response.stop->may_have_run);
    long proxy_status = 0;
    curl_easy_getinfo(redial_curl_handle(client), CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    CHECK(proxy_status == 404 && response.status == 0);
}

static void a_request_inherits_nothing_from_the_one_before(void) {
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

static void retry_after_is_obeyed(void) {
    mock_script(&server, "[{'status': 408, 'headers': [['Retry-After', '1']]}, {'body': 'at last'}]");
    CHECK(perform() && response.status == 200 && EQUAL(response.body.data, "at last"));
    CHECK(!strstr(response.headers.data, "Retry-After") && mock_count(&server) == 2);
    CHECK(mock_number(&server, 1, "at_ms") - mock_number(&server, 0, "at_ms") >= 1000);
}

static void note_stop(const redial_step *step, const redial_call *call, void *heard) {
    *(bool *)heard = step->kind == REDIAL_STEP_STOP && HOLDS(redial_call_tag(call), "Late");
}

static void a_tagged_504_is_not_retried(void) {
    mock_script(&server, "[{'status': 504, 'body': '{`_tag`: `Late`}'}, {}]");
    bool heard = false;
    request = (redial_curl_request){.url = server.url, .hook = note_stop, .hook_data = &heard};
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN) && heard && mock_count(&server) == 1);
    CHECK(strstr(response.message, "status 504, Late"));
}

static void the_last_error_body_is_readable_whole(void) {
    mock_script(&server, "[{'status': 408, 'body': 'first'}, "
                         " {'status': 408, 'body': 'last', 'pad_to': 1000000}]");
    CHECK(stops_as(REDIAL_STOP_ATTEMPTS_EXHAUSTED) && mock_count(&server) == 3);
    CHECK(response.status == 408 && response.error == CURLE_OK && response.body.len == 1000000);
    CHECK(memcmp(response.body.data, "last ", 5) == 0);
}

static void a_broken_body_is_judged_by_its_start_and_never_passes_for_whole(void) {
    mock_script(&server, "[{'status': 504, 'body': '{`_tag`: `Late`, `a`: 1}', 'cut_after': 17}]");
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN) && HOLDS(response.stop->tag, "Late"));

    mock_script(&server, "[{'body': 'whole', 'cut_after': 2}]");
    CHECK(!perform() && !response.stop && response.error == CURLE_PARTIAL_FILE);
    CHECK(mock_count(&server) == 1);
}

static void the_timeout_ends_a_slow_reply(void) {
    mock_script(&server, "[{}, {'delay_ms': 3600000}]");
    CHECK(perform()); // so that a busy machine doesn't spend the timeout on connecting
    request.options.flags = REDIAL_OPTION_ATTEMPT_TIMEOUT;
    request.options.attempt_timeout_ns = 2 * SECOND;
    CHECK(stops_as(REDIAL_STOP_OUTCOME_UNKNOWN) && mock_count(&server) == 2);
    CHECK(response.stop->failure == REDIAL_FAILURE_TIMED_OUT);
}

static void an_error_body_that_stalls_does_not_hold_the_call_until_its_timeout(void) {
    mock_script(&server, "[{'status': 400, 'body': 'stalls', 'stall_after': 2}]");
    CHECK(stops_as(REDIAL_STOP_REJECTED) && HOLDS(response.stop->body, "st"));
    CHECK(response.error == CURLE_OPERATION_TIMEDOUT);
}

static size_t read_file(char *bytes, size_t size, size_t count, void *file) {
    return fread(bytes, size, count, file);
}

static bool rewind_file(void *file) { return fseek(file, 0, SEEK_SET) == 0; }

static bool fail_to_rewind(void *file) { return (void)file, false; }

static void a_stream_is_sent_once_unless_it_can_be_rewound(void) {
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

static void only_the_answer_is_streamed(void) {
    size_t total = 0;
    request.write = count_bytes;
    request.write_data = &total;
    request.headers = &(struct curl_slist){.data = "Expect: 100-continue"};
    mock_script(&server, "[{'status': 408, 'body': 'no'}, {'pad_to': 100000}]");
    CHECK(perform() && total == 100000 && !response.body.data);
    CHECK(strstr(response.headers.data, "HTTP/1.1 200") == response.headers.data);
}

static void what_has_been_streamed_is_not_fetched_again(void) {
    tear_down();
    set_up("{\"rules\": [{\"status\": 202, \"action\": \"retry\"}]}");
    size_t total = 0;
    request.write = count_bytes;
    request.write_data = &total;
    mock_script(&server, "[{'status': 202, 'body': 'soon'}, {'body': 'now'}]");
    CHECK(stops_as(REDIAL_STOP_CANCELLED) && total == 4 && mock_count(&server) == 1);
}

static void *cancel_on_arrival(void *unused) {
    await_arrivals(&server, 1);
    redial_curl_cancel(client);
    return unused;
}

static void cancel_from_a_thread(const redial_step *step, const redial_call *call, void *thread) {
    (void)call;
    if (step->kind != REDIAL_STEP_WAIT) return;
    CHECK(pthread_create(thread, NULL, cancel_on_arrival, NULL) == 0);
}

static void cancelling_ends_a_wait_at_once(void) {
    mock_script(&server, "[{'status': 503, 'headers': [['Retry-After', '3600']], 'body': 'busy'}]");
    pthread_t thread;
    request.hook = cancel_from_a_thread;
    request.hook_data = &thread;
    CHECK(stops_as(REDIAL_STOP_CANCELLED) && !response.stop->may_have_run);
    pthread_join(thread, NULL);
    CHECK(EQUAL(response.body.data, "busy"));
    CHECK(stops_as(REDIAL_STOP_CANCELLED) && mock_count(&server) == 1);
}

static void cancelling_aborts_a_transfer(void) {
    mock_script(&server, "[{'delay_ms': 3600000}]");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, cancel_on_arrival, NULL) == 0);
    CHECK(stops_as(REDIAL_STOP_CANCELLED) && response.stop->may_have_run);
    pthread_join(thread, NULL);
}

// Even on a handle that was told to follow redirects, the caller gets the 303 itself.
static void post_and_get_redirected_to(const char *url) {
    char steps[256];
    snprintf(steps, sizeof steps, "[{'status': 303, 'headers': [['Location', '%s']]}]", url);
    mock_script(&server, steps);
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_FOLLOWLOCATION, 1L);
    CHECK(perform() && response.status == 303 && mock_count(&server) == 1);
}

static void a_post_redirected_to_a_refused_connection_is_not_sent_again(void) {
    char url[48];
    snprintf(url, sizeof url, "http://%s/", refusing);
    post_and_get_redirected_to(url);
}

static void the_key_follows_no_redirect(void) {
    mock other = mock_start(program);
    mock_script(&other, "[{}]");
    request.headers = &(struct curl_slist){.data = "x-expand-api-key: secret"};
    post_and_get_redirected_to(other.url);
    CHECK(strstr(mock_arrivals(&server), "secret") && mock_count(&other) == 0);
    mock_kill(&other);
}

static int reserve_refusing_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int held = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(held, (struct sockaddr *)&address, len) == 0);
    CHECK(getsockname(held, (struct sockaddr *)&address, &len) == 0);
    snprintf(refusing, sizeof refusing, "127.0.0.1:%d", ntohs(address.sin_port));
    return held;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    alarm(600); // turns a hang into a failure
    setvbuf(stdout, NULL, _IOLBF, 0);
    server = mock_start(program = argv[1]);
    int held = reserve_refusing_port();

    SCENE(a_post_whose_warm_connection_dies_arrives_once);
    SCENE(a_post_that_its_server_dies_under_is_not_taken_for_unsent);
    SCENE(only_an_idempotent_request_is_sent_again_after_a_drop);
    SCENE(a_refused_connection_is_retried);
    SCENE(a_failure_gives_libcurls_own_error);
    SCENE(an_invalid_request_is_explained_and_not_sent);
    SCENE(a_url_with_no_scheme_is_https);
    SCENE(a_tunnel_that_a_proxy_refuses_has_sent_nothing);
    SCENE(a_request_inherits_nothing_from_the_one_before);
    SCENE(retry_after_is_obeyed);
    SCENE(a_tagged_504_is_not_retried);
    SCENE(the_last_error_body_is_readable_whole);
    SCENE(a_broken_body_is_judged_by_its_start_and_never_passes_for_whole);
    SCENE(the_timeout_ends_a_slow_reply);
    SCENE(an_error_body_that_stalls_does_not_hold_the_call_until_its_timeout);
    SCENE(a_stream_is_sent_once_unless_it_can_be_rewound);
    SCENE(only_the_answer_is_streamed);
    SCENE(what_has_been_streamed_is_not_fetched_again);
    SCENE(cancelling_ends_a_wait_at_once);
    SCENE(cancelling_aborts_a_transfer);
    SCENE(a_post_redirected_to_a_refused_connection_is_not_sent_again);
    SCENE(the_key_follows_no_redirect);

    close(held);
    mock_kill(&server);
    curl_global_cleanup();
}
