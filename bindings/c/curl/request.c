// The caller's request as libcurl's options, changed as a redirect requires.

#include <curl/mprintf.h>
#include <string.h>

#include "internal.h"

// A longer body goes through `read_body`, which shows that it is moving.
#define SMALL_BODY 65536

const char *rdc_method(const redial_curl_request *request) {
    if (request->method) return request->method;
    return request->body || request->read ? "POST" : "GET";
}

const char *rdc_url(const redial_curl_call *call) {
    if (call->hop_url) return call->hop_url;
    return call->https_url ? call->https_url : call->request.url;
}

const char *rdc_prepare_request(redial_curl_call *call) {
    static const char too_large[] = "the URL and the headers don't fit in memory";
    const redial_curl_request *request = &call->request;
    if (!request->url) return "the request has no URL";
    if (request->body_len && !request->body && !request->read) return "the request has a body_len but no body";
    // libcurl would send a line break as it is, and so let a value add headers of its own.
    if (request->method && strpbrk(request->method, " \r\n")) return "the method holds a space or a line break";
    redial_curl_buffer *lines = &call->multi->lines;
    lines->len = 0;
    for (const struct curl_slist *header = request->headers; header; header = header->next) {
        size_t len = strcspn(header->data, "\r\n");
        if (header->data[len]) return "a header holds a line break";
        if (!rdc_append(lines, header->data, len) || !rdc_append(lines, "\n", 1)) return too_large;
    }
    // For a URL with no scheme libcurl would guess http, and send the API key in the clear.
    bool has_scheme = strncmp(request->url + strcspn(request->url, ":/?#"), ":/", 2) == 0;
    if (!has_scheme && !(call->https_url = curl_maprintf("https://%s", request->url))) return too_large;
    return NULL;
}

static size_t read_body(char *bytes, size_t size, size_t count, void *data) {
    redial_curl_call *call = data;
    const redial_curl_request *request = &call->request;
    transfer *t = &call->transfer;
    size_t len = size * count;
    if (request->read) {
        call->has_read_body = true;
        len = request->read(bytes, size, count, request->read_data);
    } else {
        if (len > request->body_len - t->body_sent) len = request->body_len - t->body_sent;
        memcpy(bytes, (const char *)request->body + t->body_sent, len);
        t->body_sent += len;
    }
    t->moved_ns = now_ns();
    return len;
}

static CURLcode set_method_and_body(redial_curl_call *call, CURL *easy) {
    const redial_curl_request *request = &call->request;
    const char *method = rdc_method(request);
    bool is_as_get = call->step.hop & REDIAL_HOP_AS_GET;
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, is_as_get ? NULL : request->method);
    if (is_as_get) return CURLE_OK;
    if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (request->read || request->body_len > SMALL_BODY) {
        if (call->has_read_body && !request->rewind(request->read_data)) return CURLE_SEND_FAIL_REWIND;
        curl_off_t len = request->body_len ? (curl_off_t)request->body_len : -1;
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, NULL);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, read_body);
        curl_easy_setopt(easy, CURLOPT_READDATA, call);
    } else if (request->body || strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_len);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body ? request->body : "");
    }
    return CURLE_OK;
}

static CURLcode set_headers(redial_curl_call *call, CURL *easy) {
    const struct curl_slist *header = call->request.headers;
    if (!call->step.hop) return curl_easy_setopt(easy, CURLOPT_HTTPHEADER, header);
    struct curl_slist **kept = &call->transfer.kept_headers;
    for (; header; header = header->next) {
        if (!redial_hop_keeps_header(call->step.hop, header->data, strcspn(header->data, ":;"))) continue;
        struct curl_slist *longer = curl_slist_append(*kept, header->data);
        if (!longer) return CURLE_OUT_OF_MEMORY;
        *kept = longer;
    }
    return curl_easy_setopt(easy, CURLOPT_HTTPHEADER, *kept);
}

CURLcode rdc_set_request(redial_curl_call *call, CURL *easy) {
    CURLcode error = set_headers(call, easy);
    if (!error) error = set_method_and_body(call, easy);
    return error ? error : curl_easy_setopt(easy, CURLOPT_URL, rdc_url(call));
}

void rdc_drop_credentials(CURL *easy) {
    static const CURLoption credentials[] = {
        CURLOPT_USERNAME,         CURLOPT_PASSWORD,         CURLOPT_XOAUTH2_BEARER,
        CURLOPT_AWS_SIGV4,        CURLOPT_COOKIE,           CURLOPT_REFERER,
        CURLOPT_SSLCERT,          CURLOPT_SSLCERT_BLOB,     CURLOPT_SSLKEY,
        CURLOPT_SSLKEY_BLOB,      CURLOPT_TLSAUTH_USERNAME, CURLOPT_TLSAUTH_PASSWORD,
        CURLOPT_COOKIEFILE,       CURLOPT_COOKIEJAR,        CURLOPT_SHARE,
    };
    for (size_t i = 0; i < sizeof credentials / sizeof *credentials; i++) {
        curl_easy_setopt(easy, credentials[i], NULL);
    }
    curl_easy_setopt(easy, CURLOPT_NETRC, (long)CURL_NETRC_IGNORED);
    curl_easy_setopt(easy, CURLOPT_HTTPAUTH, (long)CURLAUTH_BASIC);
}
