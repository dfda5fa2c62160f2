// The changes that the driver makes to headers.

#include <stdlib.h>
#include <string.h>

#include "internal.h"

static bool starts_with(const char *line, const char *prefix) {
    return curl_strnequal(line, prefix, strlen(prefix));
}

static bool survives(const char *line, uint32_t hop_flags) {
    if (hop_flags & REDIAL_HOP_OTHER_ORIGIN) {
        return redial_header_is_harmless(line, strcspn(line, ":;"));
    }
    return !starts_with(line, "content-") && !starts_with(line, "transfer-encoding:") &&
           !starts_with(line, "expect:");
}

bool rdc_set_headers(redial_curl_call *call, CURL *easy) {
    const struct curl_slist *headers = call->use.request.headers;
    uint32_t hop_flags = call->use.attempt.hop_flags;
    if (hop_flags & (REDIAL_HOP_AS_GET | REDIAL_HOP_OTHER_ORIGIN)) {
        struct curl_slist **kept = &call->use.transfer.kept_headers;
        for (; headers; headers = headers->next) {
            if (!survives(headers->data, hop_flags)) continue;
            struct curl_slist *longer = curl_slist_append(*kept, headers->data);
            if (!longer) return false;
            *kept = longer;
        }
        headers = *kept;
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    return true;
}

// An SDK above the driver obeys this header, so it replaces any that the server sent.
void rdc_forbid_retry(redial_curl_buffer *head) {
    static const char name[] = "x-should-retry:", last_lines[] = "x-should-retry: false\r\n\r\n";
    size_t kept = 0;
    for (size_t start = 0, len; start < head->len; start += len) {
        const char *line = head->data + start, *end = memchr(line, '\n', head->len - start);
        len = end ? (size_t)(end - line) + 1 : head->len - start;
        if (line[0] == '\r' || line[0] == '\n' || starts_with(line, name)) continue;
        memmove(head->data + kept, line, len);
        kept += len;
    }
    head->len = kept;
    head->data[kept] = '\0';
    rdc_append(head, last_lines, sizeof last_lines - 1);
}
