// What the driver's files share. Each file calls only those that are listed above it here.

#ifndef REDIAL_CURL_INTERNAL_H
#define REDIAL_CURL_INTERNAL_H

#include <redial_curl.h>
#include <stdatomic.h>

#define AT_ONCE UINT64_C(0)
#define NEVER UINT64_MAX
#define MILLISECOND UINT64_C(1000000)
#define CONNECT_TIMEOUT_MS 10000L

typedef struct easy_handle {
    CURL *easy;
    // Whose transfer it runs. Its callbacks are given the handle, so they outlast a call.
    redial_curl_call *call;
    // A request failed on it, so libcurl may still have that one marked as refused.
    bool has_failed;
    struct easy_handle *next_idle;
} easy_handle;

// One request on the wire. An attempt has several if it is redirected or its stream is refused.
typedef struct {
    // NULL once it has ended.
    easy_handle *handle;
    // It runs on a handle with no credentials, which is not used again.
    bool is_anonymous;
    // The request's headers without those that a redirect drops.
    struct curl_slist *kept_headers;
    // Where its response redirects to, from libcurl's allocator.
    char *location;

    // When libcurl took it, and when it was last connected or asked for more of the request's body.
    uint64_t added_ns, moved_ns;
    size_t body_sent;
    bool is_resolving, is_tracing;
    // How often libcurl has been connected and about to send.
    int starts;
    // Its connection, and its HTTP/2 stream. `local_port` and `stream` are 0 if they are not known.
    char ip[46];
    int port, local_port;
    unsigned long stream;
    // There is proof that the server did not take it.
    bool is_refused;
    // libcurl is through with it, and this was its result.
    bool is_finished;
    CURLcode result;
} transfer;

struct redial_curl_call {
    redial_curl_multi *multi;
    uint64_t due_ns, turn;
    size_t heap_index;

    redial_curl_request request;
    redial_curl_response response;
    redial_curl_on_end on_end;
    void *data;
    // The request's URL if it needed a scheme, and the latest redirect's. Both are from libcurl's allocator.
    char *https_url, *hop_url;

    redial_call *core;
    // The core's latest answer, which is the call's state. Its `kind` is 0 before the start.
    redial_step step;
    transfer transfer;
    uint64_t attempt_ends_ns, read_ends_ns, body_idle_ns;
    // When the response's latest bytes came.
    uint64_t received_ns;
    // When a timeout that has run out takes effect.
    uint64_t grace_ends_ns;
    // How much of `response.body` has gone to `write`.
    size_t written;
    bool has_read_body, is_paused, holds_slot, has_ended;
    // What callbacks and the caller have noted for the call's next turn.
    bool has_received, is_resumed, is_cancelled;
};

typedef struct pooled_call pooled_call;

struct redial_curl_multi {
    const redial_retrier *retrier;
    CURLM *curl;
    easy_handle model;
    easy_handle *idle_handles;
    // The calls that have not ended, as a heap with the earliest due first.
    redial_curl_call **calls;
    size_t call_count, call_capacity;
    uint64_t turns;
    pooled_call *free_calls;
    // A request's headers as lines.
    redial_curl_buffer lines;
    bool is_closing;
    // libcurl has a transfer to start, and need not wait for a socket.
    bool has_new_transfer;

    // For pool.c, under its lock.
    void (*wake)(void *data);
    void *wake_data;
    pooled_call *first_woken, *last_woken;
    atomic_bool has_woken;
};

static inline uint64_t now_ns(void) { return redial_clock_now().monotonic_ns; }

// schedule.c
bool rdc_add_call(redial_curl_call *call);
void rdc_remove_call(redial_curl_call *call);
void rdc_schedule(redial_curl_call *call, uint64_t due_ns);

// pool.c
// A zeroed call of this multi, with its token in `request.options`. NULL if memory is out.
redial_curl_call *rdc_new_call(redial_curl_multi *multi, const redial_curl_request *request);
void rdc_recycle_call(redial_curl_call *call);
// For a multi whose calls have all ended. No other thread touches it afterwards.
void rdc_free_pool(redial_curl_multi *multi);
// Passes on the wakes that a change to one of this multi's calls has caused.
void rdc_pass_wakes(redial_curl_multi *multi);
void rdc_schedule_woken(redial_curl_multi *multi);

// response.c
bool rdc_append(redial_curl_buffer *buffer, const char *data, size_t len);
size_t rdc_take_body(redial_curl_call *call, char *bytes, size_t len);
bool rdc_has_unwritten_bytes(const redial_curl_call *call);
// False if `write` refuses them.
bool rdc_write_unwritten_bytes(redial_curl_call *call);
void rdc_forbid_retry(redial_curl_buffer *head);

// request.c
const char *rdc_method(const redial_curl_request *request);
const char *rdc_url(const redial_curl_call *call);
// Fills in the multi's `lines`. It returns what is wrong with the request, or NULL.
const char *rdc_prepare_request(redial_curl_call *call);
CURLcode rdc_set_request(redial_curl_call *call, CURL *easy);
void rdc_drop_credentials(CURL *easy);

// refusal.c
int rdc_on_trace(CURL *easy, curl_infotype type, char *text, size_t len, void *handle);

// transfer.c
// One that fails to start has ended.
void rdc_start_transfer(redial_curl_call *call, uint64_t now);
// Ends a transfer that `is_finished`, unless it has only waited too long for its turn.
void rdc_settle_transfer(redial_curl_call *call, uint64_t now);
void rdc_end_transfer(redial_curl_call *call, CURLcode error);
// Whether it waits inside libcurl for a connection to come free.
bool rdc_is_queued(const transfer *t);
redial_failure rdc_failure(const redial_curl_call *call);

// call.c
// Leaves the call ended, or scheduled anew.
void rdc_run_call(redial_curl_call *call, redial_now now);

// multi.c
// Sleeps until there is something to do, for `wait_ms` at most, and lets libcurl do its part.
CURLMcode rdc_run_libcurl(redial_curl_multi *multi, int wait_ms);

#endif
