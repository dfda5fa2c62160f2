// Plays the table of wire cases: wire MOCK blocking|multi [PREFIX].

#include <pthread.h>
#include <redial_curl.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "check.h"
#include "mock.h"

enum { PLAYERS = 8 };

typedef struct {
    char *data;
    size_t len;
    FILE *stream;
} text;

// What the orders say of the next call.
typedef struct {
    redial_curl_request request;
    struct curl_slist *headers;
    char *body;
    bool is_stream;
    const char *cancel_when, *report_url;
    long copies, at_once, read_after_ms;
} plan;

typedef struct {
    redial_retrier *retrier;
    redial_curl *client;
    redial_curl_multi *multi;
    struct curl_slist *client_headers;
    uint32_t client_flags;
    plan plan;
    atomic_bool is_cancelled;
} player;

// One copy of a call.
typedef struct {
    const player *player;
    redial_curl_call *call;
    redial_curl_response response;
    text written;
    size_t sent;
    // When its first read may be, or 0 before the head.
    uint64_t reads_at_ns;
    bool is_paused;
} copy;

// The name under which the table knows the driver and its libcurl.
static char driver[32];
static bool is_multi;
static mock server;

static uint64_t now_ns(void) { return redial_clock_now().monotonic_ns; }

static void open_text(text *t) { CHECK((t->stream = open_memstream(&t->data, &t->len))); }

static size_t read_stream(char *bytes, size_t size, size_t count, void *data) {
    copy *c = data;
    const char *rest = c->player->plan.body + c->sent;
    size_t len = strnlen(rest, size * count);
    memcpy(bytes, rest, len);
    c->sent += len;
    return len;
}

static size_t write_body(char *bytes, size_t size, size_t count, void *data) {
    copy *c = data;
    long delay_ms = c->player->plan.read_after_ms;
    if (delay_ms && !c->reads_at_ns) {
        c->reads_at_ns = now_ns() + (uint64_t)delay_ms * MS;
        if ((c->is_paused = c->player->multi)) return CURL_WRITEFUNC_PAUSE;
        nanosleep(&(struct timespec){delay_ms / 1000, delay_ms % 1000 * (long)MS}, NULL);
    }
    return fwrite(bytes, size, count, c->written.stream);
}

// The blocking driver keeps a body in memory unless it must be read late, so both ways are played.
static redial_curl_request request_of(const player *p, copy *c) {
    *c = (copy){.player = p};
    open_text(&c->written);
    redial_curl_request request = p->plan.request;
    request.headers = p->plan.headers;
    request.options.flags |= p->client_flags;
    if (p->plan.is_stream) request.read = read_stream;
    else if (p->plan.body) request.body_len = strlen(request.body = p->plan.body);
    request.write = p->multi || p->plan.read_after_ms ? write_body : NULL;
    request.read_data = request.write_data = c;
    return request;
}

static void keep_response(redial_curl_response *response, void *data) {
    copy *c = data;
    c->call = NULL;
    c->response = *response;
    *response = (redial_curl_response){0};
}

static void run_multi(player *p, copy *copies) {
    CURLM *curl = redial_curl_multi_handle(p->multi);
    for (long started = 0; started < p->plan.copies || redial_curl_multi_pending(p->multi);) {
        while (started < p->plan.copies && (long)redial_curl_multi_pending(p->multi) < p->plan.at_once) {
            copy *c = &copies[started++];
            redial_curl_request request = request_of(p, c);
            CHECK((c->call = redial_curl_multi_start(p->multi, &request, keep_response, c)));
        }
        for (copy *c = copies; c < copies + started; c++) {
            if (c->call && p->is_cancelled) redial_curl_call_cancel(c->call);
            if (c->call && c->is_paused && now_ns() >= c->reads_at_ns) {
                c->is_paused = false;
                redial_curl_call_resume(c->call);
            }
        }
        int running, wait_ms = redial_curl_multi_advance(p->multi);
        if (!redial_curl_multi_pending(p->multi)) continue;
        if (p->plan.read_after_ms && wait_ms > 50) wait_ms = 50;
        CHECK(!curl_multi_poll(curl, NULL, 0, wait_ms, NULL) && !curl_multi_perform(curl, &running));
    }
}

static void *cancel_when_told(void *data) {
    player *p = data;
    CHECK(mock_ask("GET", p->plan.cancel_when, "", 0, NULL) < 300);
    p->is_cancelled = true;
    if (p->multi) curl_multi_wakeup(redial_curl_multi_handle(p->multi));
    if (p->client) redial_curl_cancel(p->client);
    return NULL;
}

static void report(player *p, copy *c) {
    const redial_curl_response *response = &c->response;
    const redial_stop *stop = response->stop;
    text url;
    open_text(&url);
    const char *read = response->error == CURLE_OPERATION_TIMEDOUT ? "timed_out" : "broken";
    fprintf(url.stream, "%s?end=%s&status=%d&read=%s", p->plan.report_url,
            stop ? redial_stop_reason_name(stop->reason) : "done", response->status,
            response->error ? read : "whole");
    const char *header = response->status ? strstr(response->headers.data, "x-should-retry: ") : NULL;
    char value[16];
    if (header && sscanf(header, "%*s %15s", value)) fprintf(url.stream, "&should_retry=%s", value);
    if (stop) {
        fprintf(url.stream, "&attempts=%u&may_have_run=%d&failure=%s&tag=%.*s", stop->attempts,
                stop->may_have_run, stop->failure ? redial_failure_name(stop->failure) : "",
                (int)stop->tag.len, stop->tag.data ? stop->tag.data : "");
    }
    if (response->body.len) fwrite(response->body.data, 1, response->body.len, c->written.stream);
    CHECK(fclose(url.stream) == 0 && fclose(c->written.stream) == 0);
    CHECK(mock_ask("POST", url.data, c->written.data, c->written.len, NULL) < 300);
    free(url.data);
    free(c->written.data);
    redial_curl_response_free(&c->response);
}

static void send_calls(player *p) {
    for (struct curl_slist *header = p->client_headers; header; header = header->next) {
        p->plan.headers = curl_slist_append(p->plan.headers, header->data);
    }
    pthread_t canceller;
    if (p->plan.cancel_when) CHECK(pthread_create(&canceller, NULL, cancel_when_told, p) == 0);
    copy *copies = calloc((size_t)p->plan.copies, sizeof *copies), *end = copies + p->plan.copies;
    if (p->multi) run_multi(p, copies);
    for (copy *c = copies; p->client && c < end; c++) {
        redial_curl_request request = request_of(p, c);
        redial_curl_perform(p->client, &request, &c->response);
    }
    if (p->plan.cancel_when) pthread_join(canceller, NULL);
    for (copy *c = copies; c < end; c++) report(p, c);
    free(copies);
    free(p->plan.body);
    curl_slist_free_all(p->plan.headers);
}

static CURL *handle_of(player *p) {
    return p->multi ? redial_curl_multi_model(p->multi) : redial_curl_handle(p->client);
}

static void open_client(player *p, const char *policy) {
    p->retrier = retrier_of(policy);
    if (!is_multi) CHECK((p->client = redial_curl_new(p->retrier)));
    else CHECK((p->multi = redial_curl_multi_new(p->retrier)));
    curl_easy_setopt(handle_of(p), CURLOPT_PROXY, "");
}

static void use_http2(player *p) {
    curl_easy_setopt(handle_of(p), CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    curl_easy_setopt(handle_of(p), CURLOPT_PIPEWAIT, 1L);
}

static void limit_connections(player *p, long most) {
    if (p->multi) curl_multi_setopt(redial_curl_multi_handle(p->multi), CURLMOPT_MAX_HOST_CONNECTIONS, most);
}

static void repeat_body(plan *next, size_t times) {
    size_t len = strlen(next->body);
    CHECK((next->body = realloc(next->body, len * times + 1)));
    for (size_t i = 1; i < times; i++) memcpy(next->body + i * len, next->body, len);
    next->body[len * times] = '\0';
}

static void note_option(redial_options *options, const char *word, const char *value) {
    if (EQUAL(word, "idempotent")) {
        options->flags |= EQUAL(value, "true") ? REDIAL_OPTION_IDEMPOTENT : REDIAL_OPTION_NOT_IDEMPOTENT;
    } else if (EQUAL(word, "max_attempts")) {
        options->flags |= REDIAL_OPTION_MAX_ATTEMPTS;
        options->max_attempts = (uint32_t)atol(value);
    } else if (EQUAL(word, "attempt_timeout_ms")) {
        options->flags |= REDIAL_OPTION_ATTEMPT_TIMEOUT;
        options->attempt_timeout_ns = (uint64_t)atol(value) * MS;
    } else {
        CHECK(EQUAL(word, "deadline_ms"));
        options->flags |= REDIAL_OPTION_DEADLINE;
        options->deadline_ns = (uint64_t)atol(value) * MS;
    }
}

static void obey(player *p, const char *word, const char *value) {
    plan *next = &p->plan;
    if (EQUAL(word, "policy")) open_client(p, value);
    else if (EQUAL(word, "http2")) use_http2(p);
    else if (EQUAL(word, "client_header")) p->client_headers = curl_slist_append(p->client_headers, value);
    else if (EQUAL(word, "follow_none")) p->client_flags = REDIAL_OPTION_FOLLOW_NONE;
    else if (EQUAL(word, "user_agent")) curl_easy_setopt(handle_of(p), CURLOPT_USERAGENT, value);
    else if (EQUAL(word, "client_timeout_ms")) curl_easy_setopt(handle_of(p), CURLOPT_TIMEOUT_MS, atol(value));
    else if (EQUAL(word, "cookie_jar")) curl_easy_setopt(handle_of(p), CURLOPT_COOKIEFILE, "");
    else if (EQUAL(word, "max_connections")) limit_connections(p, atol(value));
    else if (EQUAL(word, "method")) next->request.method = value;
    else if (EQUAL(word, "url")) next->request.url = value;
    else if (EQUAL(word, "header")) next->headers = curl_slist_append(next->headers, value);
    else if (EQUAL(word, "body")) next->body = strdup(value);
    else if (EQUAL(word, "stream")) next->body = strdup(value), next->is_stream = true;
    else if (EQUAL(word, "repeat_body")) repeat_body(next, (size_t)atol(value));
    else if (EQUAL(word, "copies")) next->copies = atol(value);
    else if (EQUAL(word, "at_once")) next->at_once = atol(value);
    else if (EQUAL(word, "read_after_ms")) next->read_after_ms = atol(value);
    else if (EQUAL(word, "cancel_when")) next->cancel_when = value;
    else if (EQUAL(word, "send")) next->report_url = value;
    else note_option(&next->request.options, word, value);
}

static bool play(const char *name) {
    const plan blank = {.copies = 1, .at_once = 1};
    player p = {.plan = blank};
    char url[256], *orders, *rest;
    snprintf(url, sizeof url, "%s/wire/%s/%s", server.base, driver, name);
    CHECK(mock_ask("POST", url, "", 0, &orders) == 200);
    long status = 0;
    for (char *word = strtok_r(orders, "\n", &rest); word; word = strtok_r(NULL, "\n", &rest)) {
        char *value = word + strcspn(word, " ");
        if (*value) *value++ = '\0';
        if (EQUAL(word, "verdict")) status = mock_ask("GET", value, "", 0, NULL);
        else obey(&p, word, value);
        if (p.plan.report_url) {
            send_calls(&p);
            p.plan = blank;
        }
    }
    free(orders);
    redial_curl_free(p.client);
    redial_curl_multi_free(p.multi);
    redial_retrier_free(p.retrier);
    curl_slist_free_all(p.client_headers);
    return status == 200;
}

static char *names[1024];
static size_t count;
static atomic_size_t next_case, passed;

static void *play_cases(void *unused) {
    for (size_t index; (index = next_case++) < count;) passed += play(names[index]);
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc >= 3 && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    alarm(600); // turns a hang into a failure
    server = mock_start(argv[1]);
    is_multi = EQUAL(argv[2], "multi");
    unsigned version = curl_version_info(CURLVERSION_NOW)->version_num;
    const char *age = version < 0x080000 ? "-7" : version < 0x081300 ? "-old" : "";
    snprintf(driver, sizeof driver, "curl%s%s", age, is_multi ? "-multi" : "");
    char url[128], *list;
    snprintf(url, sizeof url, "%s/wire/%s", server.base, driver);
    CHECK(mock_ask("GET", url, "", 0, &list) == 200);
    for (char *name = strtok(list, "\n"); name; name = strtok(NULL, "\n")) {
        CHECK(count < sizeof names / sizeof *names);
        if (argc == 3 || strstr(name, argv[3]) == name) names[count++] = name;
    }

    pthread_t players[PLAYERS];
    for (int i = 0; i < PLAYERS; i++) CHECK(pthread_create(&players[i], NULL, play_cases, NULL) == 0);
    for (int i = 0; i < PLAYERS; i++) pthread_join(players[i], NULL);
    CHECK(count > 0 && passed == count);
    printf("ok %s plays %zu wire cases with %s\n", driver, count, curl_version_info(CURLVERSION_NOW)->version);

    free(list);
    mock_stop(&server);
    curl_global_cleanup();
}
