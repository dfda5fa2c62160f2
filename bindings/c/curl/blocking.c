// One call at a time, on a multi of its own.

#include <stdlib.h>

#include "internal.h"

struct redial_curl {
    redial_curl_multi *multi;
    atomic_bool is_cancelled;
};

redial_curl *redial_curl_new(const redial_retrier *retrier) {
    redial_curl *client = calloc(1, sizeof *client);
    if (!client || !(client->multi = redial_curl_multi_new(retrier))) {
        free(client);
        return NULL;
    }
    // Transfers run on the model itself, so its options may change between calls.
    client->multi->idle_handles = &client->multi->model;
    return client;
}

void redial_curl_free(redial_curl *client) {
    if (client) redial_curl_multi_free(client->multi);
    free(client);
}

CURL *redial_curl_handle(redial_curl *client) { return redial_curl_multi_model(client->multi); }

void redial_curl_cancel(redial_curl *client) {
    client->is_cancelled = true;
    curl_multi_wakeup(client->multi->curl);
}

static void keep(redial_curl_response *response, void *kept) {
    *(redial_curl_response *)kept = *response;
    *response = (redial_curl_response){0};
}

bool redial_curl_perform(redial_curl *client, const redial_curl_request *request,
                         redial_curl_response *response) {
    *response = (redial_curl_response){
        .error = CURLE_OUT_OF_MEMORY,
        .message = curl_easy_strerror(CURLE_OUT_OF_MEMORY),
    };
    redial_curl_call *call = redial_curl_multi_start(client->multi, request, keep, response);
    CURLMcode error = CURLM_OK;
    while (call && !call->has_ended) {
        // Nobody could resume a call that `write` has paused.
        if (client->is_cancelled || error || call->is_paused) redial_curl_call_cancel(call);
        int wait_ms = redial_curl_multi_advance(client->multi);
        if (!call->has_ended && !call->is_paused) error = rdc_run_libcurl(client->multi, wait_ms);
    }
    return !response->message;
}
