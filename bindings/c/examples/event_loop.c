// Posts JSON to each URL, all at once, from an epoll loop: event_loop JSON URL...
// The API key, if any, comes from EXPAND_API_KEY.

#include <curl/mprintf.h>
#include <redial_curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

static int poller, curl_timer, wakes, failures;

static int watch(int fd, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = fd};
    return epoll_ctl(poller, EPOLL_CTL_MOD, fd, &event) ? epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) : 0;
}

static int on_socket(CURL *easy, curl_socket_t fd, int what, void *data, void *socket_data) {
    (void)easy, (void)data, (void)socket_data;
    if (what != CURL_POLL_REMOVE) {
        return watch(fd, (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0));
    }
    epoll_ctl(poller, EPOLL_CTL_DEL, fd, NULL);
    return 0;
}

static int on_timer(CURLM *curl, long ms, void *data) {
    (void)curl, (void)data;
    struct itimerspec when = {0};
    if (ms >= 0) when.it_value = (struct timespec){ms / 1000, ms % 1000 * 1000000 + 1};
    return timerfd_settime(curl_timer, 0, &when, NULL);
}

// Another thread's client on the same retrier has made room for one of these calls.
static void on_wake(void *data) {
    (void)data;
    eventfd_write(wakes, 1);
}

static void on_end(redial_curl_response *response, void *url) {
    if (response->message) {
        fprintf(stderr, "%s: %s\n", (char *)url, response->message);
        failures++;
    } else {
        printf("%s: %d, %zu bytes\n", (char *)url, response->status, response->body.len);
    }
}

static void run(redial_curl_multi *multi) {
    CURLM *curl = redial_curl_multi_handle(multi);
    for (;;) {
        int running, wait_ms = redial_curl_multi_advance(multi);
        if (!redial_curl_multi_pending(multi)) return;
        struct epoll_event events[64];
        int count = epoll_wait(poller, events, 64, wait_ms);
        for (int i = 0; i < count; i++) {
            int fd = events[i].data.fd;
            eventfd_t ticks;
            if (fd == wakes || fd == curl_timer) eventfd_read(fd, &ticks);
            if (fd == wakes) continue;
            curl_multi_socket_action(curl, fd == curl_timer ? CURL_SOCKET_TIMEOUT : fd, 0, &running);
        }
    }
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "usage: %s JSON URL...\n", argv[0]);
        return 2;
    }
    poller = epoll_create1(0);
    curl_timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    wakes = eventfd(0, EFD_NONBLOCK);
    if (watch(curl_timer, EPOLLIN) || watch(wakes, EPOLLIN) || curl_global_init(CURL_GLOBAL_DEFAULT)) return 1;

    redial_policy *policy;
    redial_retrier *retrier; // one for each API key
    if (redial_policy_builtin("expand", &policy, NULL) != REDIAL_OK) return 1;
    if (redial_retrier_new(policy, redial_fresh_seed(), &retrier) != REDIAL_OK) return 1;
    redial_policy_free(policy);
    redial_curl_multi *multi = redial_curl_multi_new(retrier);
    if (!multi) return 1;
    curl_multi_setopt(redial_curl_multi_handle(multi), CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(redial_curl_multi_handle(multi), CURLMOPT_TIMERFUNCTION, on_timer);
    redial_curl_multi_on_wake(multi, on_wake, NULL);

    const char *key = getenv("EXPAND_API_KEY");
    struct curl_slist key_header = {.data = curl_maprintf("x-expand-api-key: %s", key ? key : "")};
    struct curl_slist headers = {.data = "Content-Type: application/json", .next = &key_header};
    if (!key_header.data) return 1;
    for (int i = 2; i < argc; i++) {
        redial_curl_request request = {
            .url = argv[i],
            .headers = &headers,
            .body = argv[1],
            .body_len = strlen(argv[1]),
        };
        if (!redial_curl_multi_start(multi, &request, on_end, argv[i])) return 1;
    }
    run(multi);

    redial_curl_multi_free(multi);
    redial_retrier_free(retrier);
    curl_free(key_header.data);
    curl_global_cleanup();
    return failures ? 1 : 0;
}
