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
    if (response->stop) redial_stop_free(response->stop);
    *response = (redial_curl_response){0};
}

static bool is_streamed(const redial_curl_call *call) {
    return call->request.write && call->step.kind == REDIAL_STEP_DONE && call->response.status < 400;
}

static size_t write_out(redial_curl_call *call, char *bytes, size_t len) {
    size_t taken = call->request.write(bytes, 1, len, call->request.write_data);
    call->is_paused = taken == CURL_WRITEFUNC_PAUSE;
    // The time that `write` took is not the server's silence.
    call->has_received = true;
    return taken;
}

size_t rdc_take_body(redial_curl_call *call, char *bytes, size_t len) {
    if (call->is_cancelled) return 0;
    if (is_streamed(call)) return call->is_paused ? CURL_WRITEFUNC_PAUSE : write_out(call, bytes, len);
    return len && rdc_append(&call->response.body, bytes, len) ? len : 0;
}

// Bytes that came before the decision wait in `response.body` for their turn at `write`.
bool rdc_has_unwritten_bytes(const redial_curl_call *call) {
    return is_streamed(call) && call->response.body.data;
}

bool rdc_write_unwritten_bytes(redial_curl_call *call) {
    if (!rdc_has_unwritten_bytes(call)) return true;
    redial_curl_buffer *body = &call->response.body;
    bool is_taken = true;
    while (is_taken && call->written < body->len && !call->is_paused && !call->is_cancelled) {
        size_t len = body->len - call->written;
        if (len > CURL_MAX_WRITE_SIZE) len = CURL_MAX_WRITE_SIZE;
        is_taken = write_out(call, body->data + call->written, len) == len;
        if (is_taken) call->written += len;
    }
    if (call->written < body->len && (call->is_paused || call->is_cancelled)) return true;
    free(body->data);
    *body = (redial_curl_buffer){0};
    return is_taken;
}

// An SDK above the driver obeys this header, so it replaces any that the server sent.
void rdc_forbid_retry(redial_curl_buffer *head) {
    static const char name[] = "x-should-retry:", last_lines[] = "x-should-retry: false\r\n\r\n";
    size_t kept = 0;
    for (size_t start = 0, len; start < head->len; start += len) {
        const char *line = head->data + start, *end = memchr(line, '\n', head->len - start);
        len = end ? (size_t)(end - line) + 1 : head->len - start;
        if (line[0] == '\r' || line[0] == '\n' || curl_strnequal(line, name, sizeof name - 1)) continue;
        memmove(head->data + kept, line, len);
        kept += len;
    }
    head->len = kept;
    head->data[kept] = '\0';
    rdc_append(head, last_lines, sizeof last_lines - 1);
}
