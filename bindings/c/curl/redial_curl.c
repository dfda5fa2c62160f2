#include "redial_curl.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CONNECT_TIMEOUT_MS 10000L
// How long an error's body may stay silent. It nearly always comes with the head.
#define STALL_NS UINT64_C(5000000000)

struct redial_curl {
    const redial_retrier *retrier;
    CURL *easy;
    // Unlike curl_easy_perform and sleep, a multi handle can be woken.
    CURLM *multi;
    atomic_bool cancelled;
};

// One attempt, as libcurl's callbacks see it.
typedef struct {
    CURL *easy;
    const redial_curl_request *request;
    redial_curl_response *response;
    // How often libcurl has been connected and about to send.
    int starts;
    bool streamed;
    // When the last bytes of the response came.
    uint64_t heard_ns;
} transfer;

static bool append(redial_curl_buffer *buffer, const char *data, size_t len) {
    if (len > REDIAL_CURL_MAX_BUFFER - buffer->len) return false;
    size_t needed = buffer->len + len + 1;
    if (needed > buffer->capacity) {
        char *grown = realloc(buffer->data, 2 * needed);
        if (!grown) return false;
        buffer->data = grown;
        buffer->capacity = 2 * needed;
    }
    memcpy(buffer->data + buffer->len, data, len);
    buffer->len += len;
    buffer->data[buffer->len] = '\0';
    return true;
}

// Rounded up, and never 0, which libcurl takes for "no timeout".
static int millis(uint64_t ns) {
    uint64_t ms = ns == 0 ? 1 : (ns - 1) / 1000000 + 1;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

// When a warm connection dies before any reply, libcurl sends the request again, even a POST.
static int refuse_resend(void *data, char *ip, char *local_ip, int port, int local_port) {
    (void)ip, (void)local_ip, (void)port, (void)local_port;
    transfer *t = data;
    return ++t->starts == 1 ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

// Keeps the final head only, and takes its status once it is whole.
static size_t on_header(char *line, size_t size, size_t count, void *data) {
    transfer *t = data;
    size_t len = size * count;
    t->heard_ns = redial_clock_now().monotonic_ns;
    if (t->response->status) return len;
    if (len > 5 && memcmp(line, "HTTP/", 5) == 0) t->response->headers.len = 0;
    if (len > 0 && (line[0] == '\r' || line[0] == '\n')) {
        long status = 0;
        curl_easy_getinfo(t->easy, CURLINFO_RESPONSE_CODE, &status);
        if (status >= 200) t->response->status = (int)status;
    }
    return append(&t->response->headers, line, len) ? len : 0;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *data) {
    transfer *t = data;
    t->heard_ns = redial_clock_now().monotonic_ns;
    if (t->request->write && t->response->status < 400) {
        t->streamed = true;
        return t->request->write(bytes, size, count, t->request->write_data);
    }
    return append(&t->response->body, bytes, size * count) ? size * count : 0;
}

static const char *method_of(const redial_curl_request *request) {
    if (request->method) return request->method;
    return request->body || request->read ? "POST" : "GET";
}

static void set_method_and_body(CURL *easy, const redial_curl_request *request) {
    const char *method = method_of(request);
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (request->read) {
        curl_off_t len = request->body_len ? (curl_off_t)request->body_len : -1;
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, NULL);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, request->read);
        curl_easy_setopt(easy, CURLOPT_READDATA, request->read_data);
    } else if (request->body || strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body ? request->body : "");
    }
}

static CURLcode configure(transfer *t, uint64_t timeout_ns) {
    CURL *easy = t->easy;
    set_method_and_body(easy, t->request);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, t->request->headers);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)millis(timeout_ns));
    // A redirect would carry the API key to another host, and hide that the request has run.
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 0L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, refuse_resend);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, t);
    return curl_easy_setopt(easy, CURLOPT_URL, t->request->url);
}

// The wait until an error's body counts as stalled: 0 once it has.
static int millis_to_stall(const transfer *t) {
    if (t->response->status < 400) return INT_MAX;
    uint64_t silence = redial_clock_now().monotonic_ns - t->heard_ns;
    return silence < STALL_NS ? millis(STALL_NS - silence) : 0;
}

// Like curl_easy_perform, until the client is cancelled or an error's body stalls.
static CURLcode run_transfer(redial_curl *client, const transfer *t) {
    CURLM *multi = client->multi;
    if (curl_multi_add_handle(multi, t->easy) != CURLM_OK) return CURLE_FAILED_INIT;
    int running = 0, queued = 0, patience = INT_MAX;
    while (curl_multi_perform(multi, &running) == CURLM_OK && running && !client->cancelled) {
        patience = millis_to_stall(t);
        if (!patience || curl_multi_poll(multi, NULL, 0, patience, NULL) != CURLM_OK) break;
    }
    CURLcode error = patience ? CURLE_ABORTED_BY_CALLBACK : CURLE_OPERATION_TIMEDOUT;
    CURLMsg *end = curl_multi_info_read(multi, &queued);
    if (end) error = end->data.result;
    curl_multi_remove_handle(multi, t->easy);
    // What went wrong is that the connection died, not that its resend was refused.
    return t->starts > 1 && !t->response->status ? CURLE_GOT_NOTHING : error;
}

// The error alone proves nothing. A refused connection may be that of libcurl's own resend, and
// CURLE_UNSUPPORTED_PROTOCOL is also its word for a reply that is not HTTP.
static redial_failure failure_of(const transfer *t, CURLcode error) {
    if (t->starts > 0) {
        return error == CURLE_OPERATION_TIMEDOUT ? REDIAL_FAILURE_TIMED_OUT
                                                 : REDIAL_FAILURE_INTERRUPTED;
    }
    switch (error) {
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return REDIAL_FAILURE_PERMANENT;
    default:
        return REDIAL_FAILURE_NOT_SENT;
    }
}

// Sends the request once, and tells the call what came of it.
static void attempt(redial_curl *client, redial_call *call, const redial_step *step,
                    const redial_curl_request *request, redial_curl_response *response) {
    redial_curl_response_free(response);
    transfer t = {.easy = client->easy, .request = request, .response = response};
    bool rewound = step->attempt == 1 || !request->read || request->rewind(request->read_data);
    response->error = rewound ? configure(&t, step->timeout_ns) : CURLE_SEND_FAIL_REWIND;
    if (response->error) {
        redial_call_handle_failure(call, step->attempt, REDIAL_FAILURE_PERMANENT, redial_clock_now());
        return;
    }

    response->error = run_transfer(client, &t);
    redial_now now = redial_clock_now();
    if (response->status) {
        // If the body stalled or broke, the status and the bytes so far decide.
        redial_call_handle_response(call, step->attempt, response->status, response->headers.data,
                                    response->headers.len, response->body.data, response->body.len, now);
        // A policy may retry any status, but what the caller has been given can't be taken back.
        if (t.streamed) redial_call_cancel(call, now);
    } else if (!client->cancelled) {
        if (!response->error) response->error = CURLE_WEIRD_SERVER_REPLY;
        redial_failure failure = failure_of(&t, response->error);
        redial_call_handle_failure(call, step->attempt, failure, now);
    }
}

static void wait_for(redial_curl *client, uint64_t delay_ns) {
    uint64_t start = redial_clock_now().monotonic_ns;
    for (uint64_t waited = 0; waited < delay_ns && !client->cancelled;) {
        curl_multi_poll(client->multi, NULL, 0, millis(delay_ns - waited), NULL);
        waited = redial_clock_now().monotonic_ns - start;
    }
}

// libcurl would send a line break as it is, and so let a value add headers of its own.
static const char *flaw_of(const redial_curl_request *request) {
    if (!request->url) return "the request has no URL";
    if (request->body_len && !request->body && !request->read) {
        return "the request has a body_len but no body";
    }
    if (strpbrk(method_of(request), " \r\n")) return "the method holds a space or a line break";
    for (const struct curl_slist *header = request->headers; header; header = header->next) {
        if (strpbrk(header->data, "\r\n")) return "a header holds a line break";
    }
    return NULL;
}

static redial_result start_call(const redial_retrier *retrier, const redial_curl_request *request,
                                redial_call **call) {
    redial_options options = request->options;
    options.size = sizeof options;
    if (request->read && !request->rewind) {
        options.flags |= REDIAL_OPTION_MAX_ATTEMPTS;
        options.max_attempts = 1;
    }
    redial_curl_buffer lines = {0};
    redial_result result = REDIAL_OK;
    for (const struct curl_slist *header = request->headers; header; header = header->next) {
        bool fits = append(&lines, header->data, strlen(header->data)) && append(&lines, "\n", 1);
        if (!fits) result = REDIAL_ERR_ARGUMENT;
    }
    const char *method = method_of(request);
    if (result == REDIAL_OK) {
        result = redial_options_for_request(&options, method, strlen(method), lines.data, lines.len);
    }
    free(lines.data);
    return result ? result : redial_call_new(retrier, &options, redial_clock_now(), call);
}

static bool refuse(redial_curl_response *response, const char *flaw) {
    response->error = CURLE_BAD_FUNCTION_ARGUMENT;
    response->message = flaw;
    return false;
}

bool redial_curl_perform(redial_curl *client, const redial_curl_request *request,
                         redial_curl_response *response) {
    *response = (redial_curl_response){0};
    const char *flaw = flaw_of(request);
    if (flaw) return refuse(response, flaw);
    redial_call *call = NULL;
    redial_result result = start_call(client->retrier, request, &call);
    redial_step step = {.size = sizeof step};
    while (result == REDIAL_OK && step.kind != REDIAL_STEP_DONE && step.kind != REDIAL_STEP_STOP) {
        if (client->cancelled) redial_call_cancel(call, redial_clock_now());
        if ((result = redial_call_poll(call, redial_clock_now(), &step)) != REDIAL_OK) break;
        if (step.kind == REDIAL_STEP_SEND) {
            attempt(client, call, &step, request, response);
        } else if (step.kind != REDIAL_STEP_DONE) {
            if (request->hook) request->hook(&step, call, request->hook_data);
            wait_for(client, step.delay_ns);
        }
    }
    if (step.kind == REDIAL_STEP_STOP) result = redial_call_stop(call, &response->stop);
    redial_call_free(call);
    if (result != REDIAL_OK) return refuse(response, redial_result_message(result));
    if (!response->stop && !response->error) return true;
    response->message = response->stop ? response->stop->message : curl_easy_strerror(response->error);
    return false;
}

void redial_curl_response_free(redial_curl_response *response) {
    free(response->headers.data);
    free(response->body.data);
    redial_stop_free(response->stop);
    *response = (redial_curl_response){0};
}

redial_curl *redial_curl_new(const redial_retrier *retrier) {
    redial_curl *client = malloc(sizeof *client);
    if (!client) return NULL;
    *client = (redial_curl){.retrier = retrier, .easy = curl_easy_init(), .multi = curl_multi_init()};
    if (!client->easy || !client->multi ||
        curl_easy_setopt(client->easy, CURLOPT_PROTOCOLS_STR, "http,https") != CURLE_OK) {
        redial_curl_free(client);
        return NULL;
    }
    curl_easy_setopt(client->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client->easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    // For a URL with no scheme libcurl would guess http, and send the API key in the clear.
    curl_easy_setopt(client->easy, CURLOPT_DEFAULT_PROTOCOL, "https");
    // Has libcurl decode a compressed body, whose tag redial could not read otherwise.
    curl_easy_setopt(client->easy, CURLOPT_ACCEPT_ENCODING, "");
    return client;
}

void redial_curl_free(redial_curl *client) {
    if (!client) return;
    curl_easy_cleanup(client->easy);
    curl_multi_cleanup(client->multi);
    free(client);
}

CURL *redial_curl_handle(redial_curl *client) {
    return client->easy;
}

void redial_curl_cancel(redial_curl *client) {
    client->cancelled = true;
    curl_multi_wakeup(client->multi);
}
