// Finds proof that an HTTP/2 server did not take a request.
//
// libcurl has no code for it: it treats a refused stream like a warm connection that died, and only
// its trace tells the two apart. A wording that is not known here proves nothing, which is safe.

#include <stdlib.h>
#include <string.h>

#include "internal.h"

// What follows the prefix, or NULL.
static const char *past(const char *line, const char *prefix) {
    size_t len = strlen(prefix);
    return line && strncmp(line, prefix, len) == 0 ? line + len : NULL;
}

// Likewise, for a prefix and then a number.
static const char *past_number(const char *line, const char *prefix, unsigned long *number) {
    const char *digits = past(line, prefix);
    char *end = NULL;
    if (digits) *number = strtoul(digits, &end, 10);
    return end == digits ? NULL : end;
}

static bool share_a_connection(const transfer *a, const transfer *b) {
    return a->local_port > 0 && a->local_port == b->local_port && a->port == b->port &&
           strcmp(a->ip, b->ip) == 0;
}

// Only the transfer that happens to read a GOAWAY is told of it.
static void on_goaway(redial_curl_call *reader, unsigned long last_stream) {
    for (size_t i = 0; i < reader->multi->call_count; i++) {
        transfer *other = &reader->multi->calls[i]->transfer;
        if (other->handle && other->stream > last_stream && share_a_connection(&reader->transfer, other)) {
            other->is_refused = true;
        }
    }
}

static bool is_goaway(const char *line, unsigned long *last_stream) {
    const char *rest = past(line, "received GOAWAY, ");
    // From 8.1 on, this spelling is about a proxy's connection.
    if (past(line, "recveived ") && curl_version_info(CURLVERSION_NOW)->version_num < 0x080100) {
        rest = past(line, "recveived GOAWAY, ");
    }
    unsigned long error;
    return past_number(past_number(rest, "error=", &error), ", last_stream=", last_stream);
}

static void read_line(redial_curl_call *call, const char *line) {
    transfer *t = &call->transfer;
    unsigned long number;
    if (past_number(line, "Using Stream ID: ", &number) ||
        past(past_number(line, "[HTTP/2] [", &number), "] OPENED stream")) {
        t->stream = number;
    } else if (is_goaway(line, &number)) {
        on_goaway(call, number);
    } else if (past(past_number(line, "HTTP/2 stream ", &number), " refused by server")) {
        t->is_refused = true;
    } else if (past(line, "REFUSED_STREAM, retrying")) {
        // This line reports a mark on the handle, which a refusal over HTTP/2 or HTTP/3 sets and which
        // libcurl forgets to clear on a warm connection. So it may be about an earlier request.
        if (!t->handle->has_failed) t->is_refused = true;
    } else if (past(line, "Connection died, ")) {
        // What the transfer reads from now on is about other connections.
        t->local_port = 0;
    }
}

int rdc_on_trace(CURL *easy, curl_infotype type, char *text, size_t len, void *handle) {
    redial_curl_call *call = ((easy_handle *)handle)->call;
    if (type == CURLINFO_TEXT && call->transfer.starts == 1) {
        char line[80] = {0};
        memcpy(line, text, len < sizeof line ? len : sizeof line - 1);
        read_line(call, line);
    }
    const redial_curl_request *request = &call->request;
    return request->debug ? request->debug(easy, type, text, len, request->debug_data) : 0;
}
