// redial around libcurl. Copy this file and redial_curl.c into your client.
// They need C11 and libcurl 7.85 or later.

#ifndef REDIAL_CURL_H
#define REDIAL_CURL_H

#include <curl/curl.h>
#include <redial.h>

#ifdef __cplusplus
extern "C" {
#endif

// A body that is kept in memory ends here, with CURLE_WRITE_ERROR.
#define REDIAL_CURL_MAX_BUFFER ((size_t)256 << 20)

// A pool of connections that runs one request at a time. Make one for each thread; those that use
// the same API key share one retrier.
typedef struct redial_curl redial_curl;

// Only `url` is required.
typedef struct {
    const char *url;
    // If NULL, POST with a body and GET without.
    const char *method;
    const struct curl_slist *headers;

    // The body, in memory...
    const void *body;
    size_t body_len;
    // ...or as a stream, of `body_len` bytes if that is not 0. Without `rewind` it gets one attempt.
    curl_read_callback read;
    bool (*rewind)(void *read_data);
    void *read_data;

    // Takes the body of a response under status 400, which is otherwise kept in memory. Once it has
    // had a byte, the request is not sent again.
    curl_write_callback write;
    void *write_data;

    // `size` may be left 0. Unless a flag says so, the method and headers say whether it is idempotent.
    redial_options options;

    // Hears of each wait and stop. See redial_call_status, redial_call_tag and redial_call_stop.
    void (*hook)(const redial_step *step, const redial_call *call, void *hook_data);
    void *hook_data;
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
    // Why redial_curl_perform returned false; NULL if it did not. It is safe to log.
    const char *message;
} redial_curl_response;

// Borrows the retrier until redial_curl_free. NULL if memory or libcurl fails.
redial_curl *redial_curl_new(const redial_retrier *retrier);
void redial_curl_free(redial_curl *client);

// The handle, for options of your own such as a proxy or certificates. The driver sets the URL,
// method, headers, body, callbacks and timeout for each request, and follows no redirect.
CURL *redial_curl_handle(redial_curl *client);

// Runs one call, with its waits and retries. True if it is done and the whole response came.
// Whatever it returns, pass `response` to redial_curl_response_free.
bool redial_curl_perform(redial_curl *client, const redial_curl_request *request,
                         redial_curl_response *response);
void redial_curl_response_free(redial_curl_response *response);

// From any thread: ends the client's wait or aborts its transfer, and cancels its later calls too.
void redial_curl_cancel(redial_curl *client);

#ifdef __cplusplus
}
#endif

#endif
