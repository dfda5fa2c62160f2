// Posts JSON to a URL under the "expand" policy, and prints the answer.
// The API key, if any, comes from EXPAND_API_KEY.

#include <curl/mprintf.h>
#include <redial_curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void log_wait(const redial_step *step, const redial_call *call, void *data) {
    (void)data;
    if (step->kind != REDIAL_STEP_WAIT) return;
    fprintf(stderr, "attempt %u waits %.1f s (%s)\n", redial_call_attempts(call) + 1,
            (double)step->expected_ns / 1e9, redial_wait_reason_name(step->wait_reason));
}

static void explain(const redial_curl_response *response) {
    fprintf(stderr, "%s\n", response->message);
    if (!response->stop) return;
    if (response->error) fprintf(stderr, "%s\n", curl_easy_strerror(response->error));
    if (response->status < 400) return;
    redial_text said;
    redial_expand_message(response->status, response->body.data, response->body.len, &said);
    if (said.data) fprintf(stderr, "%s\n", said.data);
    redial_text_free(&said);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s URL JSON\n", argv[0]);
        return 2;
    }
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return 1;

    redial_policy *policy;
    redial_retrier *retrier; // one for each API key
    if (redial_policy_builtin("expand", &policy, NULL) != REDIAL_OK) return 1;
    if (redial_retrier_new(policy, redial_fresh_seed(), &retrier) != REDIAL_OK) return 1;
    redial_policy_free(policy);
    redial_curl *client = redial_curl_new(retrier); // one for each thread
    if (!client) return 1;

    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    const char *key = getenv("EXPAND_API_KEY");
    if (key) {
        char *header = curl_maprintf("x-expand-api-key: %s", key);
        if (!header) return 1;
        headers = curl_slist_append(headers, header);
        curl_free(header);
    }

    redial_curl_request request = {
        .url = argv[1],
        .headers = headers,
        .body = argv[2],
        .body_len = strlen(argv[2]),
        .hook = log_wait,
    };
    redial_curl_response response;
    bool done = redial_curl_perform(client, &request, &response);
    if (!done) {
        explain(&response);
    } else if (response.body.data) {
        fwrite(response.body.data, 1, response.body.len, stdout);
    }

    redial_curl_response_free(&response);
    curl_slist_free_all(headers);
    redial_curl_free(client);
    redial_retrier_free(retrier);
    curl_global_cleanup();
    return done ? 0 : 1;
}
