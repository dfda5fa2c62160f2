#include "redial_curl.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CONNECT_TIMEOUT_MS 10000L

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
    bool started;
    bool streamed;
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
    if (t->started) return CURL_PREREQFUNC_ABORT;
    t->started = true;
    return CURL_PREREQFUNC_OK;
}

// Keeps the final head only, and takes its status once it is whole.
static size_t on_header(char *line, size_t size, size_t count, void *data) {
    transfer *t = data;
    size_t len = size * count;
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
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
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

// Like curl_easy_perform, until the client is cancelled.
static CURLcode run_transfer(redial_curl *client) {
    if (curl_multi_add_handle(client->multi, client->easy) != CURLM_OK) return CURLE_FAILED_INIT;
    int running = 0, queued = 0;
    while (curl_multi_perform(client->multi, &running) == CURLM_OK && running && !client->cancelled) {
        if (curl_multi_poll(client->multi, NULL, 0, INT_MAX, NULL) != CURLM_OK) break;
    }
    CURLMsg *end = curl_multi_info_read(client->multi, &queued);
    CURLcode error = end ? end->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(client->multi, client->easy);
    return error;
}

// The error alone proves nothing. A refused connection may be that of libcurl's own resend, and
// CURLE_UNSUPPORTED_PROTOCOL is also its word for a reply that is not HTTP.
static redial_failure failure_of(CURL *easy, CURLcode error) {
    long sent = 0;
    if (curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &sent) != CURLE_OK || sent > 0) {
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

    response->error = run_transfer(client);
    redial_now now = redial_clock_now();
    if (response->status) {
        // If the body stalled or broke, the status and the bytes so far decide.
        redial_call_handle_response(call, step->attempt, response->status, response->headers.data,
                                    response->headers.len, response->body.data, response->body.len, now);
        // A policy may retry any status, but what the caller has been given can't be taken back.
        if (t.streamed) redial_call_cancel(call, now);
    } else if (!client->cancelled) {
        if (!response->error) response->error = CURLE_WEIRD_SERVER_REPLY;
        redial_failure failure = failure_of(client->easy, response->error);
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

// NULL if the request is invalid.
static redial_call *start_call(redial_curl *client, const redial_curl_request *request) {
    redial_options options = request->options;
    options.size = sizeof options;
    if (request->read && !request->rewind) {
        options.flags |= REDIAL_OPTION_MAX_ATTEMPTS;
        options.max_attempts = 1;
    }
    bool valid = request->url && (request->body || request->read || request->body_len == 0);
    redial_curl_buffer lines = {0};
    for (const struct curl_slist *header = request->headers; header; header = header->next) {
        valid = valid && append(&lines, header->data, strlen(header->data)) && append(&lines, "\n", 1);
    }
    const char *method = method_of(request);
    redial_call *call = NULL;
    if (valid && !redial_options_for_request(&options, method, strlen(method), lines.data, lines.len)) {
        redial_call_new(client->retrier, &options, redial_clock_now(), &call);
    }
    free(lines.data);
    return call;
}

bool redial_curl_perform(redial_curl *client, const redial_curl_request *request,
                         redial_curl_response *response) {
    *response = (redial_curl_response){0};
    redial_call *call = start_call(client, request);
    redial_step step = {.size = sizeof step};
    while (step.kind != REDIAL_STEP_DONE && step.kind != REDIAL_STEP_STOP) {
        if (client->cancelled) redial_call_cancel(call, redial_clock_now());
        if (redial_call_poll(call, redial_clock_now(), &step) != REDIAL_OK) {
            response->error = CURLE_BAD_FUNCTION_ARGUMENT;
            break;
        }
        if (step.kind == REDIAL_STEP_SEND) {
            attempt(client, call, &step, request, response);
        } else if (step.kind != REDIAL_STEP_DONE) {
            if (request->hook) request->hook(&step, call, request->hook_data);
            wait_for(client, step.delay_ns);
        }
    }
    if (step.kind == REDIAL_STEP_STOP) redial_call_stop(call, &response->stop);
    redial_call_free(call);
    return step.kind == REDIAL_STEP_DONE && response->error == CURLE_OK;
}

const char *redial_curl_message(const redial_curl_response *response) {
    return response->stop ? response->stop->message : curl_easy_strerror(response->error);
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
