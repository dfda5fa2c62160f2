#include "mock.h"

#include <curl/curl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

mock mock_start(const char *program) {
    int input[2], output[2];
    CHECK(pipe(input) == 0 && pipe(output) == 0);
    mock server = {.pid = fork(), .input = input[1]};
    CHECK(server.pid >= 0);
    if (server.pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        close(input[1]);
        execl(program, program, (char *)NULL);
        _exit(127);
    }
    close(input[0]);
    close(output[1]);
    FILE *lines = fdopen(output[0], "r");
    CHECK(lines && fscanf(lines, "%63s", server.base) == 1);
    fclose(lines);
    snprintf(server.url, sizeof server.url, "%s/run/test", server.base);
    return server;
}

void mock_kill(mock *server) {
    CHECK(kill(server->pid, SIGKILL) == 0 && waitpid(server->pid, NULL, 0) == server->pid);
    close(server->input);
}

static void ask(const mock *server, const char *route, const char *put, char *answer, size_t size) {
    char url[96];
    snprintf(url, sizeof url, "%s/%s/test", server->base, route);
    FILE *sink = fmemopen(answer, size, "w");
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, sink);
    if (put) {
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, "PUT");
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, put);
    }
    CHECK(curl_easy_perform(easy) == CURLE_OK);
    curl_easy_cleanup(easy);
    fclose(sink);
}

void mock_script(const mock *server, const char *steps) {
    char json[1024], answer[256], *end = json;
    CHECK(2 * strlen(steps) < sizeof json);
    for (; *steps; steps++) {
        if (*steps == '`') *end++ = '\\';
        *end++ = *steps == '`' || *steps == '\'' ? '"' : *steps;
    }
    *end = '\0';
    ask(server, "script", json, answer, sizeof answer);
}

int mock_count(const mock *server) {
    char answer[32];
    ask(server, "count", NULL, answer, sizeof answer);
    return atoi(answer);
}

const char *mock_arrivals(const mock *server) {
    static char answer[8192];
    ask(server, "arrivals", NULL, answer, sizeof answer);
    return answer;
}

long mock_number(const mock *server, int index, const char *key) {
    char label[32];
    snprintf(label, sizeof label, "\"%s\":", key);
    const char *rest = mock_arrivals(server);
    for (int i = 0; i <= index; i++) {
        CHECK((rest = strstr(rest, label)));
        rest += strlen(label);
    }
    return atol(rest);
}
