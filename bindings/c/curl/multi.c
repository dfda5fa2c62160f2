// Many calls on one of libcurl's multi handles.

#include <limits.h>
#include <stdlib.h>

#include "internal.h"

#define CONNECT_TIMEOUT_MS 10000L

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
    for (size_t i = 0; i < multi->agenda.len; i++) multi->agenda.calls[i]->use.is_cancelled = true;
    while (multi->agenda.len) rdc_tend(multi->agenda.calls[0], now_ns());
    rdc_pass_wakes(multi);
    rdc_stop_wakes(multi);

    for (redial_curl_call *call; (call = multi->free_calls);) {
        multi->free_calls = call->next_free;
        free(call->url.data);
        free(call);
    }
    for (easy_handle *handle; (handle = multi->idle_handles) && handle != &multi->model;) {
        multi->idle_handles = handle->next_idle;
        curl_easy_cleanup(handle->easy);
        free(handle);
    }
    curl_easy_cleanup(multi->model.easy);
    curl_multi_cleanup(multi->curl);
    free(multi->agenda.calls);
    free(multi->lines.data);
    free(multi);
}

CURL *redial_curl_multi_model(redial_curl_multi *multi) { return multi->model.easy; }

CURLM *redial_curl_multi_handle(redial_curl_multi *multi) { return multi->curl; }

size_t redial_curl_multi_pending(const redial_curl_multi *multi) { return multi->agenda.len; }

static bool add_free_call(redial_curl_multi *multi) {
    redial_curl_call *call = calloc(1, sizeof *call);
    if (!call) return false;
    call->multi = multi;
    if (!rdc_give_token(call)) {
        free(call);
        return false;
    }
    multi->free_calls = call;
    return true;
}

redial_curl_call *redial_curl_multi_start(redial_curl_multi *multi,
                                          const redial_curl_request *request,
                                          redial_curl_on_end on_end, void *data) {
    if (multi->is_closing || (!multi->free_calls && !add_free_call(multi))) return NULL;
    redial_curl_call *call = multi->free_calls;
    if (!rdc_agenda_add(call)) return NULL;
    multi->free_calls = call->next_free;
    call->use = (struct use){.phase = PHASE_NEW, .request = *request, .on_end = on_end, .data = data};
    return call;
}

void redial_curl_call_cancel(redial_curl_call *call) {
    if (call->use.phase == PHASE_FREE) return;
    call->use.is_cancelled = true;
    rdc_schedule(call, 0);
}

void redial_curl_call_resume(redial_curl_call *call) {
    if (call->use.phase == PHASE_FREE) return;
    call->use.is_resumed = true;
    rdc_schedule(call, 0);
}

// Removing a handle has libcurl search its unread messages, so that waits until all are read.
static void note_finished_transfers(redial_curl_multi *multi) {
    int left;
    for (CURLMsg *message; (message = curl_multi_info_read(multi->curl, &left));) {
        char *private_data = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private_data);
        redial_curl_call *call = ((easy_handle *)private_data)->call;
        call->use.transfer.is_finished = true;
        call->use.transfer.result = message->data.result;
        rdc_schedule(call, 0);
    }
}

// Returns when the next call is due.
static uint64_t tend_due(redial_curl_multi *multi, uint64_t now) {
    for (;;) {
        rdc_pass_wakes(multi);
        rdc_schedule_woken(multi);
        if (!multi->agenda.len) return NEVER;
        redial_curl_call *first = multi->agenda.calls[0];
        if (first->due_ns > now) return first->due_ns;
        rdc_tend(first, now);
    }
}

int redial_curl_multi_advance(redial_curl_multi *multi) {
    note_finished_transfers(multi);
    // What is due at once needs no clock.
    uint64_t due_ns = tend_due(multi, 0);
    if (due_ns == NEVER) return INT_MAX;
    uint64_t now = now_ns();
    if (due_ns <= now) {
        due_ns = tend_due(multi, now);
        now = now_ns();
    }
    uint64_t ms = due_ns > now ? (due_ns - now - 1) / MILLISECOND + 1 : 0;
    return ms < INT_MAX ? (int)ms : INT_MAX;
}

CURLMcode rdc_turn(redial_curl_multi *multi) {
    int running, wait_ms = redial_curl_multi_advance(multi);
    if (!multi->agenda.len) return CURLM_OK;
    CURLMcode error = CURLM_OK;
    if (!multi->has_new_transfer) error = curl_multi_poll(multi->curl, NULL, 0, wait_ms, NULL);
    multi->has_new_transfer = false;
    return error ? error : curl_multi_perform(multi->curl, &running);
}

CURLMcode redial_curl_multi_run(redial_curl_multi *multi) {
    CURLMcode error = CURLM_OK;
    while (!error && multi->agenda.len) error = rdc_turn(multi);
    return error;
}
