// One request on one of libcurl's easy handles. The callbacks only note what happens, for call.c.

#include <stdlib.h>
#include <string.h>

#include "internal.h"

static redial_curl_call *call_of(void *handle) { return ((easy_handle *)handle)->call; }

static void set_tracing(redial_curl_call *call, bool is_on) {
    if (call->transfer.is_tracing == is_on) return;
    call->transfer.is_tracing = is_on;
    curl_easy_setopt(call->transfer.handle->easy, CURLOPT_VERBOSE, (long)is_on);
}

static int on_lookup(void *resolver, void *reserved, void *handle) {
    (void)resolver, (void)reserved;
    call_of(handle)->transfer.is_resolving = true;
    return 0;
}

// When a warm connection dies before any reply, libcurl sends the request again, even a POST.
static int on_connected(void *handle, char *ip, char *local_ip, int port, int local_port) {
    (void)local_ip;
    transfer *t = &call_of(handle)->transfer;
    if (++t->starts > 1) return CURL_PREREQFUNC_ABORT;
    strncpy(t->ip, ip, sizeof t->ip - 1);
    t->port = port;
    t->local_port = local_port;
    t->moved_ns = now_ns();
    set_tracing(call_of(handle), true);
    return CURL_PREREQFUNC_OK;
}

// NULL if the response has no Location, or that is no URL.
static char *resolve_location(const redial_curl_call *call) {
    struct curl_header *location;
    if (curl_easy_header(call->transfer.handle->easy, "location", 0, CURLH_HEADER, -1, &location)) return NULL;
    CURLU *url = curl_url();
    char *resolved = NULL;
    if (url && location->value[0] && !curl_url_set(url, CURLUPART_URL, rdc_url(call), 0) &&
        !curl_url_set(url, CURLUPART_URL, location->value, CURLU_URLENCODE | CURLU_ALLOW_SPACE)) {
        curl_url_get(url, CURLUPART_URL, &resolved, 0);
    }
    curl_url_cleanup(url);
    return resolved;
}

static void note_received(redial_curl_call *call) {
    call->has_received = true;
    rdc_schedule(call, AT_ONCE);
}

// Keeps the final head only, and takes its status once it is whole.
static size_t on_header(char *line, size_t size, size_t count, void *handle) {
    redial_curl_call *call = call_of(handle);
    redial_curl_response *response = &call->response;
    size_t len = size * count;
    if (response->status || len == 0) return len;
    if (len > 5 && memcmp(line, "HTTP/", 5) == 0) {
        response->headers.len = 0;
        // On HTTP/2 this transfer may yet read a GOAWAY that refuses others.
        set_tracing(call, line[5] != '1' || call->request.debug);
    }
    if (!rdc_append(&response->headers, line, len)) return 0;
    if (line[0] != '\r' && line[0] != '\n') return len;
    long status = 0;
    curl_easy_getinfo(call->transfer.handle->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200) return len;
    response->status = (int)status;
    if (status / 100 == 3) call->transfer.location = resolve_location(call);
    note_received(call);
    return len;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *handle) {
    note_received(call_of(handle));
    return rdc_take_body(call_of(handle), bytes, size * count);
}

// The options that are the same for every transfer.
static void take_over(easy_handle *handle) {
    CURL *easy = handle->easy;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, handle);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 0L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_FUNCTION, on_lookup);
    curl_easy_setopt(easy, CURLOPT_RESOLVER_START_DATA, handle);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, handle);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, handle);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, handle);
    curl_easy_setopt(easy, CURLOPT_DEBUGFUNCTION, rdc_on_trace);
    curl_easy_setopt(easy, CURLOPT_DEBUGDATA, handle);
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

static void add_to_libcurl(redial_curl_call *call, uint64_t now) {
    call->transfer.added_ns = now;
    call->multi->has_new_transfer = true;
    if (curl_multi_add_handle(call->multi->curl, call->transfer.handle->easy)) {
        rdc_end_transfer(call, CURLE_FAILED_INIT);
    }
}

void rdc_start_transfer(redial_curl_call *call, uint64_t now) {
    transfer *t = &call->transfer;
    curl_free(t->location);
    *t = (transfer){.is_anonymous = call->step.hop & REDIAL_HOP_OTHER_ORIGIN};
    redial_curl_response_free(&call->response);
    if (!(t->handle = take_handle(call->multi, t->is_anonymous))) {
        call->response.error = CURLE_OUT_OF_MEMORY;
        return;
    }
    t->handle->call = call;
    set_tracing(call, call->request.debug);
    CURLcode error = rdc_set_request(call, t->handle->easy);
    if (error) rdc_end_transfer(call, error);
    else add_to_libcurl(call, now);
}

bool rdc_is_queued(const transfer *t) {
    if (!t->handle || t->starts || t->is_resolving) return false;
    curl_off_t address_found_after = 0;
    curl_easy_getinfo(t->handle->easy, CURLINFO_NAMELOOKUP_TIME_T, &address_found_after);
    return address_found_after == 0;
}

void rdc_settle_transfer(redial_curl_call *call, uint64_t now) {
    transfer *t = &call->transfer;
    // Newer libcurls count the time in their queue against the connect timeout, which is the driver's own.
    if (t->result == CURLE_OPERATION_TIMEDOUT && now - t->added_ns >= CONNECT_TIMEOUT_MS * MILLISECOND &&
        rdc_is_queued(t)) {
        curl_multi_remove_handle(call->multi->curl, t->handle->easy);
        t->is_finished = false;
        add_to_libcurl(call, now);
    } else {
        rdc_end_transfer(call, t->result);
    }
}

void rdc_end_transfer(redial_curl_call *call, CURLcode error) {
    transfer *t = &call->transfer;
    redial_curl_response *response = &call->response;
    if (!response->status && !error) error = CURLE_WEIRD_SERVER_REPLY;
    // What went wrong is that the connection died, not that its resend was refused.
    response->error = t->starts > 1 && !response->status ? CURLE_GOT_NOTHING : error;
    if (!t->handle) return;

    curl_multi_remove_handle(call->multi->curl, t->handle->easy);
    set_tracing(call, false);
    curl_slist_free_all(t->kept_headers);
    if (t->is_anonymous) {
        curl_easy_cleanup(t->handle->easy);
        free(t->handle);
    } else {
        if (error && t->starts) t->handle->has_failed = true;
        t->handle->next_idle = call->multi->idle_handles;
        call->multi->idle_handles = t->handle;
    }
    t->handle = NULL;
}

// The error alone proves nothing. A refused connection may be that of libcurl's own resend, and
// CURLE_UNSUPPORTED_PROTOCOL is also its word for a reply that is not HTTP.
redial_failure rdc_failure(const redial_curl_call *call) {
    CURLcode error = call->response.error;
    if (call->transfer.starts) {
        return error == CURLE_OPERATION_TIMEDOUT ? REDIAL_FAILURE_TIMED_OUT : REDIAL_FAILURE_INTERRUPTED;
    }
    switch (error) {
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return REDIAL_FAILURE_PERMANENT;
    default:
        return REDIAL_FAILURE_NOT_SENT;
    }
}
