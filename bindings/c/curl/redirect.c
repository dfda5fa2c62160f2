// Following redirects by the core's rule. libcurl's own way would carry API keys to other hosts.

#include <string.h>

#include "internal.h"

const char *rdc_method(const redial_curl_call *call) {
    const redial_curl_request *request = &call->use.request;
    if (call->use.attempt.hop_flags & REDIAL_HOP_AS_GET) return "GET";
    if (request->method) return request->method;
    return request->body || request->read ? "POST" : "GET";
}

const char *rdc_url(const redial_curl_call *call) {
    return call->use.attempt.location ? call->use.attempt.location : call->url.data;
}

bool rdc_can_send_again(const redial_curl_call *call, uint32_t hop_flags) {
    const redial_curl_request *request = &call->use.request;
    bool has_body = !((call->use.attempt.hop_flags | hop_flags) & REDIAL_HOP_AS_GET);
    return !has_body || !request->read || request->rewind;
}

// NULL if the location is no URL.
static char *resolve(const char *base, const char *location) {
    CURLU *url = curl_url();
    char *resolved = NULL;
    if (url && !curl_url_set(url, CURLUPART_URL, base, 0) &&
        !curl_url_set(url, CURLUPART_URL, location, CURLU_URLENCODE | CURLU_ALLOW_SPACE)) {
        curl_url_get(url, CURLUPART_URL, &resolved, 0);
    }
    curl_url_cleanup(url);
    return resolved;
}

bool rdc_follow(redial_curl_call *call) {
    attempt *attempt = &call->use.attempt;
    int status = call->use.response.status;
    struct curl_header *location;
    if (status / 100 != 3 ||
        curl_easy_header(call->use.transfer.handle->easy, "location", 0, CURLH_HEADER, -1, &location) ||
        !location->value[0]) {
        return false;
    }
    const char *method = rdc_method(call), *from = rdc_url(call);
    char *to = resolve(from, location->value);
    uint32_t hop = !to ? 0 : redial_redirect(status, method, strlen(method), attempt->is_idempotent,
                                             from, strlen(from), to, strlen(to), attempt->hops);
    if (!hop || !rdc_can_send_again(call, hop)) {
        curl_free(to);
        return false;
    }
    redial_call_redirected(call->use.core, status);
    curl_free(attempt->location);
    attempt->location = to;
    attempt->hop_flags |= hop;
    attempt->hops++;
    return true;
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
