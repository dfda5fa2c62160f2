// One request on one of libcurl's easy handles.

#include <stdlib.h>
#include <string.h>

#include "internal.h"

static void set_tracing(const redial_curl_call *call, bool is_needed) {
    long is_on = is_needed || call->use.request.debug;
    curl_easy_setopt(call->use.transfer.handle->easy, CURLOPT_VERBOSE, is_on);
}

// When a warm connection dies before any reply, libcurl sends the request again, even a POST.
static int on_start(void *handle, char *ip, char *local_ip, int port, int local_port) {
    (void)local_ip;
    redial_curl_call *call = ((easy_handle *)handle)->call;
    transfer *t = &call->use.transfer;
    if (++t->starts > 1) return CURL_PREREQFUNC_ABORT;
    strncpy(t->ip, ip, sizeof t->ip - 1);
    t->port = port;
    t->local_port = local_port;
    set_tracing(call, true);
    return CURL_PREREQFUNC_OK;
}

// Keeps the final head only, and takes its status once it is whole.
static size_t on_header(char *line, size_t size, size_t count, void *handle) {
    redial_curl_call *call = ((easy_handle *)handle)->call;
    redial_curl_response *response = &call->use.response;
    size_t len = size * count;
    if (response->status || len == 0) return len;
    if (len > 5 && memcmp(line, "HTTP/", 5) == 0) {
        response->headers.len = 0;
        // On HTTP/2 this transfer may yet read a GOAWAY that refuses others.
        set_tracing(call, line[5] != '1');
    }
    if (!rdc_append(&response->headers, line, len)) return 0;
    if (line[0] != '\r' && line[0] != '\n') return len;
    long status = 0;
    curl_easy_getinfo(call->use.transfer.handle->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status >= 200) {
        response->status = (int)status;
        rdc_on_head(call);
    }
    return len;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *handle) {
    redial_curl_call *call = ((easy_handle *)handle)->call;
    size_t taken = rdc_take_body(call, bytes, size * count);
    // Afterwards, since the time that `write` takes is not the server's silence.
    call->use.transfer.heard_ns = now_ns();
    return taken;
}

static CURLcode set_method_and_body(redial_curl_call *call, CURL *easy) {
    const redial_curl_request *request = &call->use.request;
    const char *method = rdc_method(call);
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->use.request.method ? method : NULL);
    if (call->use.attempt.hop_flags & REDIAL_HOP_AS_GET) return CURLE_OK;
    if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (request->read) {
        if (call->use.has_read_body && !request->rewind(request->read_data)) {
            return CURLE_SEND_FAIL_REWIND;
        }
        call->use.has_read_body = true;
        curl_off_t len = request->body_len ? (curl_off_t)request->body_len : -1;
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, NULL);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, request->read);
        curl_easy_setopt(easy, CURLOPT_READDATA, request->read_data);
    } else if (request->body || strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body ? request->body : "");
    }
    return CURLE_OK;
}

// The options that are the same for every transfer.
static void take_over(easy_handle *handle) {
    CURL *easy = handle->easy;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, handle);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 0L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, handle);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, handle);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_start);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, handle);
    curl_easy_setopt(easy, CURLOPT_DEBUGFUNCTION, rdc_on_trace);
    curl_easy_setopt(easy, CURLOPT_DEBUGDATA, handle);
}

static CURLcode configure(redial_curl_call *call, CURL *easy) {
    if (!rdc_set_headers(call, easy)) return CURLE_OUT_OF_MEMORY;
    set_tracing(call, false);
    CURLcode error = set_method_and_body(call, easy);
    return error ? error : curl_easy_setopt(easy, CURLOPT_URL, rdc_url(call));
}

static easy_handle *take_handle(redial_curl_multi *multi, bool is_anonymous) {
    easy_handle *handle = multi->idle_handles;
    if (handle && !is_anonymous) {
        multi->idle_handles = handle->next_idle;
        // The caller can reach the model, and may have changed it.
        if (handle == &multi->model) take_over(handle);
        return handle;
    }
    handle = calloc(1, sizeof *handle);
    if (!handle || !(handle->easy = curl_easy_duphandle(multi->model.easy))) {
        free(handle);
        return NULL;
    }
    take_over(handle);
    if (is_anonymous) rdc_drop_credentials(handle->easy);
    return handle;
}

void rdc_start_transfer(redial_curl_call *call) {
    transfer *t = &call->use.transfer;
    *t = (transfer){.is_anonymous = call->use.attempt.hop_flags & REDIAL_HOP_OTHER_ORIGIN};
    redial_curl_response_free(&call->use.response);
    t->handle = take_handle(call->multi, t->is_anonymous);
    if (t->handle) t->handle->call = call;
    CURLcode error = t->handle ? configure(call, t->handle->easy) : CURLE_OUT_OF_MEMORY;
    if (!error && curl_multi_add_handle(call->multi->curl, t->handle->easy)) error = CURLE_FAILED_INIT;
    if (error) rdc_end_transfer(call, error);
    call->multi->has_new_transfer = true;
}

void rdc_end_transfer(redial_curl_call *call, CURLcode error) {
    transfer *t = &call->use.transfer;
    redial_curl_response *response = &call->use.response;
    if (!response->status && !error) error = CURLE_WEIRD_SERVER_REPLY;
    // What went wrong is that the connection died, not that its resend was refused.
    response->error = t->starts > 1 && !response->status ? CURLE_GOT_NOTHING : error;
    if (!t->handle) return;

    curl_multi_remove_handle(call->multi->curl, t->handle->easy);
    curl_easy_setopt(t->handle->easy, CURLOPT_VERBOSE, 0L);
    curl_slist_free_all(t->kept_headers);
    if (t->is_anonymous) {
        curl_easy_cleanup(t->handle->easy);
        free(t->handle);
    } else {
        t->handle->next_idle = call->multi->idle_handles;
        call->multi->idle_handles = t->handle;
    }
    t->handle = NULL;
}

// The error alone proves nothing. A refused connection may be that of libcurl's own resend, and
// CURLE_UNSUPPORTED_PROTOCOL is also its word for a reply that is not HTTP.
redial_failure rdc_failure(const redial_curl_call *call) {
    const transfer *t = &call->use.transfer;
    CURLcode error = call->use.response.error;
    if (t->starts > 0 && !t->is_refused) {
        return error == CURLE_OPERATION_TIMEDOUT ? REDIAL_FAILURE_TIMED_OUT
                                                 : REDIAL_FAILURE_INTERRUPTED;
    }
    switch (error) {
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return t->is_refused ? REDIAL_FAILURE_NOT_SENT : REDIAL_FAILURE_PERMANENT;
    default:
        return REDIAL_FAILURE_NOT_SENT;
    }
}
