// redial around libcurl: a blocking client, and one for many calls at once or an event loop.
// Link redial-curl, which needs libcurl 7.85 or later. Call curl_global_init first.

#ifndef REDIAL_CURL_H
#define REDIAL_CURL_H

#include <curl/curl.h>
#include <redial.h>

#ifdef __cplusplus
extern "C" {
#endif

// A body that is kept in memory ends here, with CURLE_WRITE_ERROR.
#define REDIAL_CURL_MAX_BUFFER ((size_t)256 << 20)

// Only `url` is required.
typedef struct {
    const char *url;
    // If NULL, POST with a body and GET without.
    const char *method;
    const struct curl_slist *headers;

    // The body, in memory...
    const void *body;
    size_t body_len;
    // ...or as a stream, of `body_len` bytes if that is not 0. Without `rewind` it is sent once.
    curl_read_callback read;
    bool (*rewind)(void *read_data);
    void *read_data;

    // Takes the body of a success, which is otherwise kept in memory. It gets no byte of a response
    // that is retried. Under redial_curl_multi it may return CURL_WRITEFUNC_PAUSE.
    curl_write_callback write;
    void *write_data;

    // The driver sets `size` and `token`. What is not set comes from the request and the policy.
    redial_options options;

    // Is told of each send and each new wait, and last of done or the stop. See redial_call_status,
    // redial_call_tag and redial_call_stop.
    void (*hook)(const redial_step *step, const redial_call *call, void *hook_data);
    void *hook_data;

    // In place of CURLOPT_VERBOSE and CURLOPT_DEBUGFUNCTION, which the driver uses. It sees the
    // request's headers, credentials too.
    curl_debug_callback debug;
    void *debug_data;
} redial_curl_request;

// A NUL follows the `len` bytes. `data` is NULL if there are none.
typedef struct {
    char *data;
    size_t len;
    size_t capacity;
} redial_curl_buffer;

// What the last attempt brought, and why there was no other.
typedef struct {
    // 0 if no response came.
    int status;
    redial_curl_buffer headers;
    redial_curl_buffer body;
    // libcurl's own error. Beside a status, it means that the body is not whole.
    CURLcode error;
    // NULL if the call is done, or if the request was invalid (CURLE_BAD_FUNCTION_ARGUMENT).
    redial_stop *stop;
    // NULL if the call is done and the whole response came. Otherwise why not, safe to log.
    const char *message;
    // For redial_retrier_correct_cost, if the call is done and has a cost.
    redial_charge charge;
    bool has_charge;
} redial_curl_response;

void redial_curl_response_free(redial_curl_response *response);

// From any thread, after a change of your own to a retrier, such as redial_retrier_set_limits:
// lets the drivers' calls that now have room go at once. The drivers take all the woken tokens of
// a retrier that they use, so give none to calls of your own on it.
void redial_curl_wake(const redial_retrier *retrier);

// ---- One call at a time

// A pool of connections. Make one for each thread; those that use the same API key share one retrier.
typedef struct redial_curl redial_curl;

// Borrows the retrier until redial_curl_free. NULL if memory or libcurl fails.
redial_curl *redial_curl_new(const redial_retrier *retrier);
void redial_curl_free(redial_curl *client);

// The handle, for options of your own such as a proxy, certificates or CURLOPT_TIMEOUT. The driver
// sets the URL, method, headers, body and callbacks, and follows redirects itself.
CURL *redial_curl_handle(redial_curl *client);

// Runs one call, with its waits and retries. True if it is done and the whole response came.
// Whatever it returns, pass `response` to redial_curl_response_free.
bool redial_curl_perform(redial_curl *client, const redial_curl_request *request,
                         redial_curl_response *response);

// From any thread: ends the client's wait or aborts its transfer, and cancels its later calls too.
void redial_curl_cancel(redial_curl *client);

// ---- Many calls at once

// Runs any number of calls on one thread. Several, on any threads, may share a retrier.
typedef struct redial_curl_multi redial_curl_multi;
// One of its calls. It is valid until its `on_end` is called.
typedef struct redial_curl_call redial_curl_call;

// The response is freed when this returns. To keep it, copy the struct and zero the original.
typedef void (*redial_curl_on_end)(redial_curl_response *response, void *data);

// Borrows the retrier until redial_curl_multi_free. NULL if memory or libcurl fails.
redial_curl_multi *redial_curl_multi_new(const redial_retrier *retrier);
// Cancels the calls that are left, and calls their `on_end`. Not from within a callback.
void redial_curl_multi_free(redial_curl_multi *multi);

// Like redial_curl_handle. Transfers run on copies of it, so set its options before the first call.
CURL *redial_curl_multi_model(redial_curl_multi *multi);
// For multi options, and for your loop to drive. Add no transfers, and leave its messages unread.
CURLM *redial_curl_multi_handle(redial_curl_multi *multi);

// These three may be called from any callback, and take effect in redial_curl_multi_advance.
//
// Starts a call. The struct is copied, but what it points to is borrowed until `on_end`, which is
// called once, for an invalid request too. NULL, and no `on_end`, if memory is out or the multi is
// being freed.
redial_curl_call *redial_curl_multi_start(redial_curl_multi *multi,
                                          const redial_curl_request *request,
                                          redial_curl_on_end on_end, void *data);
void redial_curl_call_cancel(redial_curl_call *call);
// Goes on after `write` has returned CURL_WRITEFUNC_PAUSE, with the same bytes.
void redial_curl_call_resume(redial_curl_call *call);

// Blocks until every call has ended, those started meanwhile too. An error is libcurl's.
CURLMcode redial_curl_multi_run(redial_curl_multi *multi);

// For a loop of your own. Sends what is due and ends what is over, and never blocks. It returns the
// milliseconds until it must run again, or INT_MAX. Run it too after each curl_multi_perform or
// curl_multi_socket_action, after the three functions above, and on a wake. Not from within a callback.
int redial_curl_multi_advance(redial_curl_multi *multi);
// How many calls have not ended.
size_t redial_curl_multi_pending(const redial_curl_multi *multi);

// When another client makes room for a call, a wake interrupts curl_multi_poll. A loop that sleeps
// elsewhere gives its own way here. `wake` runs on any thread and under a lock: it should only
// signal the loop, through a pipe for instance.
void redial_curl_multi_on_wake(redial_curl_multi *multi, void (*wake)(void *data), void *data);

#ifdef __cplusplus
}
#endif

#endif
