// The libcurl drivers beside bare libcurl, against nginx on loopback: sockets MOCK.
// The two take short turns, and a ratio is the median over pairs of turns.

#include <redial_curl.h>
#include <sys/resource.h>
#include <time.h>

#include "../tests/check.h"
#include "../tests/mock.h"

enum { MAX_AT_ONCE = 1000, MAX_TURNS = 2000 };
#define ROW_NS (5 * SECOND)

typedef struct {
    const char *path;
    int at_once, calls_a_turn;
} row;

static const row rows[] = {
    {"/small", 1, 100},   {"/advertised/small", 1, 100},   {"/small", 1000, 3000}, {"/advertised/small", 1000, 3000},
    {"/large", 1, 1},     {"/advertised/large", 1, 1},     {"/large", 4, 4},       {"/advertised/large", 4, 4},
};

static const row *now_playing;
static char url[128];
static int unstarted;

static CURL *easies[MAX_AT_ONCE];
static CURLM *bare_multi;
static redial_curl *client;
static redial_curl_multi *multi;
static redial_curl_request request;

static size_t discard(char *bytes, size_t size, size_t count, void *data) {
    (void)bytes, (void)data;
    return size * count;
}

static CURL *aimed(CURL *easy) {
    curl_easy_setopt(easy, CURLOPT_URL, url);
    return easy;
}

static void check_bare(CURL *easy, CURLcode error) {
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    CHECK(error == CURLE_OK && status == 200);
}

static void bare_turn(void) {
    if (now_playing->at_once == 1) {
        while (unstarted--) check_bare(easies[0], curl_easy_perform(aimed(easies[0])));
        return;
    }
    int pending = now_playing->at_once, count;
    for (int i = 0; i < pending; i++, unstarted--) curl_multi_add_handle(bare_multi, aimed(easies[i]));
    while (pending) {
        CHECK(!curl_multi_poll(bare_multi, NULL, 0, 1000, NULL) && !curl_multi_perform(bare_multi, &count));
        for (CURLMsg *message; (message = curl_multi_info_read(bare_multi, &count)); pending--) {
            CURL *easy = message->easy_handle;
            check_bare(easy, message->data.result);
            curl_multi_remove_handle(bare_multi, easy);
            if (!unstarted) continue;
            curl_multi_add_handle(bare_multi, aimed(easy));
            unstarted--, pending++;
        }
    }
}

static void start_next(redial_curl_response *last, void *data) {
    CHECK(!last || (!last->message && last->status == 200));
    if (!unstarted) return;
    unstarted--;
    CHECK(redial_curl_multi_start(multi, &request, start_next, data));
}

static void redial_turn(void) {
    if (now_playing->at_once > 1) {
        for (int i = 0; i < now_playing->at_once; i++) start_next(NULL, NULL);
        CHECK(redial_curl_multi_run(multi) == CURLM_OK);
    }
    while (unstarted--) {
        redial_curl_response response;
        CHECK(redial_curl_perform(client, &request, &response) && response.status == 200);
        redial_curl_response_free(&response);
    }
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

typedef struct {
    double wall, cpu;
} times;

static times time_turn(void (*turn)(void)) {
    unstarted = now_playing->calls_a_turn;
    times start = {seconds(CLOCK_MONOTONIC), seconds(CLOCK_PROCESS_CPUTIME_ID)};
    turn();
    return (times){seconds(CLOCK_MONOTONIC) - start.wall, seconds(CLOCK_PROCESS_CPUTIME_ID) - start.cpu};
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare);
    return values[count / 2];
}

static void measure(void) {
    static double ratios[MAX_TURNS], cpu_ratios[MAX_TURNS], bare_rates[MAX_TURNS];
    time_turn(bare_turn), time_turn(redial_turn); // opens the connections
    size_t turns = 0;
    for (uint64_t end = redial_clock_now().monotonic_ns + ROW_NS;
         turns < MAX_TURNS && redial_clock_now().monotonic_ns < end; turns++) {
        times bare, redial;
        if (turns % 2) bare = time_turn(bare_turn), redial = time_turn(redial_turn);
        else redial = time_turn(redial_turn), bare = time_turn(bare_turn);
        ratios[turns] = bare.wall / redial.wall;
        cpu_ratios[turns] = redial.cpu / bare.cpu;
        bare_rates[turns] = now_playing->calls_a_turn / bare.wall;
    }
    printf("curl %-17s %4d at once: %.2f of bare libcurl's %.0f calls a second, %.2f of its CPU time (%zu turns)\n",
           now_playing->path, now_playing->at_once, median(ratios, turns), median(bare_rates, turns),
           median(cpu_ratios, turns), turns);
}

static void play(const char *base) {
    snprintf(url, sizeof url, "%s%s", base, now_playing->path);
    request = (redial_curl_request){.url = url, .write = discard};
    redial_retrier *retrier = retrier_of("{\"extends\": \"http\"}");
    CHECK((client = redial_curl_new(retrier)) && (multi = redial_curl_multi_new(retrier)));
    curl_easy_setopt(redial_curl_handle(client), CURLOPT_PROXY, "");
    curl_easy_setopt(redial_curl_multi_model(multi), CURLOPT_PROXY, "");
    bare_multi = curl_multi_init();
    // By default libcurl closes connections as a turn's last transfers end.
    curl_multi_setopt(bare_multi, CURLMOPT_MAXCONNECTS, (long)MAX_AT_ONCE);
    curl_multi_setopt(redial_curl_multi_handle(multi), CURLMOPT_MAXCONNECTS, (long)MAX_AT_ONCE);
    for (int i = 0; i < now_playing->at_once; i++) {
        easies[i] = curl_easy_init();
        curl_easy_setopt(easies[i], CURLOPT_PROXY, "");
        // The driver's own settings.
        curl_easy_setopt(easies[i], CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(easies[i], CURLOPT_CONNECTTIMEOUT_MS, 10000L);
        curl_easy_setopt(easies[i], CURLOPT_ACCEPT_ENCODING, "");
        curl_easy_setopt(easies[i], CURLOPT_WRITEFUNCTION, discard);
    }

    measure();

    for (int i = 0; i < now_playing->at_once; i++) curl_easy_cleanup(easies[i]);
    curl_multi_cleanup(bare_multi);
    redial_curl_multi_free(multi);
    redial_curl_free(client);
    redial_retrier_free(retrier);
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct rlimit files;
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = 4 * MAX_AT_ONCE > files.rlim_cur ? 4 * MAX_AT_ONCE : files.rlim_cur;
    CHECK(setrlimit(RLIMIT_NOFILE, &files) == 0);
    mock server = mock_start(argv[1]);
    const char *base = mock_nginx(&server);
    for (now_playing = rows; now_playing < rows + sizeof rows / sizeof *rows; now_playing++) play(base);
    mock_stop(&server);
}
