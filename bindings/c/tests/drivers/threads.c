// Clients on several threads share a retrier. A call that missed its wake would sleep far longer
// than the tests may run.

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "drivers.h"

enum { THREADS = 8, CALLS = 100 };

static redial_retrier *retrier;
static int calls_each;
static atomic_int done;

static void *call_blocking(void *unused) {
    redial_curl *client = redial_curl_new(retrier);
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_PROXY, "");
    for (int i = 0; i < calls_each; i++) {
        redial_curl_response response;
        done += redial_curl_perform(client, &(redial_curl_request){.url = server.url}, &response);
        redial_curl_response_free(&response);
    }
    redial_curl_free(client);
    return unused;
}

static void count_done(redial_curl_response *response, void *unused) {
    (void)unused;
    done += !response->message;
}

static void *call_at_once(void *unused) {
    redial_curl_multi *multi = redial_curl_multi_new(retrier);
    curl_easy_setopt(redial_curl_multi_model(multi), CURLOPT_PROXY, "");
    for (int i = 0; i < calls_each; i++) {
        CHECK(redial_curl_multi_start(multi, &(redial_curl_request){.url = server.url}, count_done, NULL));
    }
    CHECK(redial_curl_multi_run(multi) == CURLM_OK);
    redial_curl_multi_free(multi);
    return unused;
}

static void start_threads(pthread_t *threads, const char *policy, int calls) {
    retrier = retrier_of(policy);
    calls_each = calls;
    done = 0;
    mock_script(&server, "[{'body': 'text'}]");
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, i % 2 ? call_blocking : call_at_once, NULL) == 0);
    }
}

static void join_threads(pthread_t *threads) {
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(done == THREADS * calls_each && mock_count(&server) == done);
    redial_usage usage = usage_of(retrier, redial_clock_now());
    CHECK(usage.in_flight == 0 && usage.waiting == 0);
    redial_retrier_free(retrier);
}

TEST(one_slot_passes_from_thread_to_thread) {
    pthread_t threads[THREADS];
    start_threads(threads, ONE_AT_A_TIME, CALLS);
    join_threads(threads);
}

TEST(a_raised_limit_wakes_every_thread) {
    pthread_t threads[THREADS];
    start_threads(threads, ONE_AN_HOUR, 1);
    while (done < 1 || usage_of(retrier, redial_clock_now()).waiting < THREADS - 1) {
        nanosleep(&(struct timespec){.tv_nsec = 10 * MS}, NULL);
    }
    redial_policy *unlimited = policy_of(POLICY(""));
    OK(redial_retrier_set_limits(retrier, unlimited, redial_clock_now()));
    redial_policy_free(unlimited);
    redial_curl_wake(retrier);
    join_threads(threads);
}
