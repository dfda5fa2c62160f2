// What the driver's files share.

#ifndef REDIAL_CURL_INTERNAL_H
#define REDIAL_CURL_INTERNAL_H

#include <redial_curl.h>
#include <stdatomic.h>

#define NEVER UINT64_MAX
#define MILLISECOND UINT64_C(1000000)

typedef struct easy_handle {
    CURL *easy;
    // Whose transfer it runs. Its callbacks are given the handle, so they outlast a call.
    redial_curl_call *call;
    // libcurl may still hold an earlier transfer's refusal against this handle.
    bool has_stale_refusal;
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
    // How often libcurl has been connected and about to send.
    int starts;
    // Its connection. `local_port` is 0 if that is not known.
    char ip[46];
    int port, local_port;
    // Its HTTP/2 stream, or 0.
    unsigned long stream;
    // There is proof that the server did not take it.
    bool is_refused;
    // libcurl is through with it, and this was its word.
    bool is_finished;
    CURLcode result;
    // When its head and its latest bytes came.
    uint64_t head_ns, heard_ns;
} transfer;

typedef struct {
    uint32_t hops, resends;
    // The REDIAL_HOP_* of all hops so far.
    uint32_t hop_flags;
    bool is_idempotent;
    uint64_t ends_ns, body_idle_ns;
    // Where the latest redirect leads, from libcurl's allocator.
    char *location;
} attempt;

typedef enum {
    PHASE_FREE,
    PHASE_NEW,
    PHASE_WAITING,
    // The request is out, and no head has come.
    PHASE_SENDING,
    // The response is a redirect to follow.
    PHASE_REDIRECTING,
    // The decision needs more of the body.
    PHASE_JUDGING,
    // The response is not the last: the step says what comes next.
    PHASE_RETRYING,
    // The response is the caller's, done or stopped.
    PHASE_READING,
} call_phase;

// A call is used again once it has ended, under the same token, so a late wake does no harm.
struct redial_curl_call {
    // These are for wakes.c, under its lock. The first two never change.
    redial_curl_multi *multi;
    uint64_t token;
    bool is_woken;
    redial_curl_call *next_woken;

    redial_curl_call *next_free;
    uint64_t due_ns, turn;
    size_t agenda_index;
    // The request's URL, with a scheme.
    redial_curl_buffer url;

    // Zeroed for each use.
    struct use {
        call_phase phase;
        redial_curl_request request;
        redial_curl_response response;
        redial_curl_on_end on_end;
        void *data;
        redial_call *core;
        redial_step step;
        attempt attempt;
        transfer transfer;
        // An error of redial's, which ends the call.
        redial_result fault;
        bool is_cancelled, has_read_body, is_paused, is_resumed;
        // How much of `response.body` has gone to `write`.
        size_t written;
        // When a timeout that has run out takes effect, or 0.
        uint64_t last_look_ns;
    } use;
};

// The calls that have not ended, as a heap with the earliest due first.
typedef struct {
    redial_curl_call **calls;
    size_t len, capacity;
    uint64_t turns;
} agenda;

struct redial_curl_multi {
    const redial_retrier *retrier;
    CURLM *curl;
    easy_handle model;
    easy_handle *idle_handles;
    agenda agenda;
    redial_curl_call *free_calls;
    // A request's headers as lines.
    redial_curl_buffer lines;
    bool is_closing;
    // libcurl has a transfer to start, and need not wait for a socket.
    bool has_new_transfer;

    // For wakes.c, under its lock.
    void (*wake)(void *data);
    void *wake_data;
    redial_curl_call *first_woken, *last_woken;
    atomic_bool has_woken;
};

static inline uint64_t now_ns(void) { return redial_clock_now().monotonic_ns; }
static inline uint64_t after(uint64_t start, uint64_t length) {
    return length < NEVER - start ? start + length : NEVER;
}

// agenda.c
bool rdc_agenda_add(redial_curl_call *call);
void rdc_agenda_remove(redial_curl_call *call);
// Has the call tended at that time, or with 0 at once.
void rdc_schedule(redial_curl_call *call, uint64_t due_ns);

// body.c
bool rdc_append(redial_curl_buffer *buffer, const char *data, size_t len);
size_t rdc_take_body(redial_curl_call *call, char *bytes, size_t len);
bool rdc_holds_bytes(const redial_curl_call *call);
// False if `write` refuses them.
bool rdc_write_held(redial_curl_call *call);
void rdc_set_reading(redial_curl_call *call, bool reading);

// call.c
void rdc_tend(redial_curl_call *call, uint64_t now);
void rdc_on_head(redial_curl_call *call);
void rdc_judge(redial_curl_call *call, bool more, redial_now now);

// headers.c
bool rdc_set_headers(redial_curl_call *call, CURL *easy);
void rdc_forbid_retry(redial_curl_buffer *head);

// multi.c: advances, sleeps until there is something to do, and lets libcurl do its part.
CURLMcode rdc_turn(redial_curl_multi *multi);

// redirect.c
const char *rdc_method(const redial_curl_call *call);
const char *rdc_url(const redial_curl_call *call);
// Whether the body allows it, after one more hop with these flags.
bool rdc_can_send_again(const redial_curl_call *call, uint32_t hop_flags);
// Whether the response is a redirect to follow. If so, the attempt now leads there.
bool rdc_follow(redial_curl_call *call);
void rdc_drop_credentials(CURL *easy);

// refusal.c
int rdc_on_trace(CURL *easy, curl_infotype type, char *text, size_t len, void *handle);

// transfer.c
// One that fails to start has ended.
void rdc_start_transfer(redial_curl_call *call);
void rdc_end_transfer(redial_curl_call *call, CURLcode error);
redial_failure rdc_failure(const redial_curl_call *call);

// wakes.c
bool rdc_give_token(redial_curl_call *call);
// For a multi whose calls have all ended: no other thread touches it or them afterwards.
void rdc_stop_wakes(redial_curl_multi *multi);
// Passes on the wakes that a change to one of this multi's calls has caused.
void rdc_pass_wakes(redial_curl_multi *multi);
void rdc_schedule_woken(redial_curl_multi *multi);

#endif
