// Where a response's bytes go: into memory, or to the caller's `write` once the call is done.

#include <stdlib.h>
#include <string.h>

#include "internal.h"

bool rdc_append(redial_curl_buffer *buffer, const char *data, size_t len) {
    if (len > REDIAL_CURL_MAX_BUFFER - buffer->len) return false;
    size_t needed = buffer->len + len + 1;
    if (needed > buffer->capacity) {
        size_t capacity = needed < 256 ? 512 : 2 * needed;
        char *grown = realloc(buffer->data, capacity);
        if (!grown) return false;
        buffer->data = grown;
        buffer->capacity = capacity;
    }
    memcpy(buffer->data + buffer->len, data, len);
    buffer->len += len;
    buffer->data[buffer->len] = '\0';
    return true;
}

void redial_curl_response_free(redial_curl_response *response) {
    free(response->headers.data);
    free(response->body.data);
    redial_stop_free(response->stop);
    *response = (redial_curl_response){0};
}

static bool streams(const struct use *use) {
    return use->request.write && use->step.kind == REDIAL_STEP_DONE && use->response.status < 400;
}

// Bytes that were read for the decision wait in `response.body` for their turn at `write`.
bool rdc_holds_bytes(const redial_curl_call *call) {
    return streams(&call->use) && call->use.response.body.data;
}

void rdc_set_reading(redial_curl_call *call, bool reading) {
    call->use.is_paused = !reading;
    if (!call->use.step.holds_slot) return;
    redial_call_reading(call->use.core, reading, redial_clock_now());
    rdc_pass_wakes(call->multi);
}

static size_t write_out(redial_curl_call *call, char *bytes, size_t len) {
    size_t taken = call->use.request.write(bytes, 1, len, call->use.request.write_data);
    if (taken == CURL_WRITEFUNC_PAUSE) rdc_set_reading(call, false);
    return taken;
}

bool rdc_write_held(redial_curl_call *call) {
    struct use *use = &call->use;
    if (!rdc_holds_bytes(call)) return true;
    redial_curl_buffer *held = &use->response.body;
    bool is_taken = true;
    while (is_taken && use->written < held->len && !use->is_paused) {
        size_t len = held->len - use->written;
        if (len > CURL_MAX_WRITE_SIZE) len = CURL_MAX_WRITE_SIZE;
        is_taken = write_out(call, held->data + use->written, len) == len;
        if (is_taken) use->written += len;
    }
    if (use->is_paused) return true;
    free(held->data);
    *held = (redial_curl_buffer){0};
    return is_taken;
}

size_t rdc_take_body(redial_curl_call *call, char *bytes, size_t len) {
    struct use *use = &call->use;
    if (use->is_cancelled) return 0;
    if (streams(use)) {
        if (!rdc_write_held(call)) return 0;
        return use->is_paused ? CURL_WRITEFUNC_PAUSE : write_out(call, bytes, len);
    }
    if (len && !rdc_append(&use->response.body, bytes, len)) return 0;
    if (use->phase == PHASE_JUDGING) rdc_judge(call, true, redial_clock_now());
    return len;
}
