// Many calls on one of libcurl's multi handles.

#include <limits.h>
#include <stdlib.h>

#include "internal.h"

static void interrupt_poll(void *curl) { curl_multi_wakeup(curl); }

redial_curl_multi *redial_curl_multi_new(const redial_retrier *retrier) {
    redial_curl_multi *multi = calloc(1, sizeof *multi);
    if (!multi) return NULL;
    CURL *model = multi->model.easy = curl_easy_init();
    multi->retrier = retrier;
    multi->wake = interrupt_poll;
    multi->wake_data = multi->curl = curl_multi_init();
    if (!model || !multi->curl ||
        curl_easy_setopt(model, CURLOPT_PROTOCOLS_STR, "http,https") != CURLE_OK) {
        redial_curl_multi_free(multi);
        return NULL;
    }
    curl_easy_setopt(model, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(model, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    // Has libcurl decode a compressed body, whose tag redial could not read otherwise.
    curl_easy_setopt(model, CURLOPT_ACCEPT_ENCODING, "");
    return multi;
}

void redial_curl_multi_free(redial_curl_multi *multi) {
    if (!multi) return;
    multi->is_closing = true;
    for (size_t i = 0; i < multi->call_count; i++) multi->calls[i]->is_cancelled = true;
    while (multi->call_count) rdc_run_call(multi->calls[0], redial_clock_now());
    rdc_free_pool(multi);
    for (easy_handle *handle; (handle = multi->idle_handles) && handle != &multi->model;) {
        multi->idle_handles = handle->next_idle;
        curl_easy_cleanup(handle->easy);
        free(handle);
    }
    curl_easy_cleanup(multi->model.easy);
    curl_multi_cleanup(multi->curl);
    free(multi->calls);
    free(multi->lines.data);
    free(multi);
}

CURL *redial_curl_multi_model(redial_curl_multi *multi) { return multi->model.easy; }

CURLM *redial_curl_multi_handle(redial_curl_multi *multi) { return multi->curl; }

size_t redial_curl_multi_pending(const redial_curl_multi *multi) { return multi->call_count; }

redial_curl_call *redial_curl_multi_start(redial_curl_multi *multi,
                                          const redial_curl_request *request,
                                          redial_curl_on_end on_end, void *data) {
    redial_curl_call *call = multi->is_closing ? NULL : rdc_new_call(multi, request);
    if (!call) return NULL;
    call->on_end = on_end;
    call->data = data;
    if (rdc_add_call(call)) return call;
    rdc_recycle_call(call);
    return NULL;
}

void redial_curl_call_cancel(redial_curl_call *call) {
    call->is_cancelled = true;
    if (!call->has_ended) rdc_schedule(call, AT_ONCE);
}

void redial_curl_call_resume(redial_curl_call *call) {
    call->is_resumed = true;
    if (!call->has_ended) rdc_schedule(call, AT_ONCE);
}

// Removing a handle has libcurl search its unread messages, so that waits until all are read.
static void note_finished_transfers(redial_curl_multi *multi) {
    int left;
    for (CURLMsg *message; (message = curl_multi_info_read(multi->curl, &left));) {
        char *private_data = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private_data);
        redial_curl_call *call = ((easy_handle *)private_data)->call;
        call->transfer.is_finished = true;
        call->transfer.result = message->data.result;
        rdc_schedule(call, AT_ONCE);
    }
}

int redial_curl_multi_advance(redial_curl_multi *multi) {
    note_finished_transfers(multi);
    redial_now now = redial_clock_now();
    // A call that falls due later than this waits until libcurl has had another turn.
    uint64_t started_ns = now.monotonic_ns;
    for (;;) {
        rdc_schedule_woken(multi);
        if (!multi->call_count || multi->calls[0]->due_ns > started_ns) break;
        rdc_run_call(multi->calls[0], now);
        if (multi->call_count) now = redial_clock_now();
    }
    uint64_t due_ns = multi->call_count ? multi->calls[0]->due_ns : NEVER;
    uint64_t ms = due_ns > now.monotonic_ns ? (due_ns - now.monotonic_ns - 1) / MILLISECOND + 1 : 0;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

CURLMcode rdc_run_libcurl(redial_curl_multi *multi, int wait_ms) {
    int running;
    CURLMcode error = CURLM_OK;
    if (!multi->has_new_transfer) error = curl_multi_poll(multi->curl, NULL, 0, wait_ms, NULL);
    multi->has_new_transfer = false;
    return error ? error : curl_multi_perform(multi->curl, &running);
}

CURLMcode redial_curl_multi_run(redial_curl_multi *multi) {
    CURLMcode error = CURLM_OK;
    while (!error && multi->call_count) {
        int wait_ms = redial_curl_multi_advance(multi);
        if (multi->call_count) error = rdc_run_libcurl(multi, wait_ms);
    }
    return error;
}
