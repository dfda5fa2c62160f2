#include "mock.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

mock mock_start(const char *program) {
    int input[2], output[2];
    CHECK(pipe(input) == 0 && pipe(output) == 0 && fcntl(input[1], F_SETFD, FD_CLOEXEC) == 0);
    mock server = {.pid = fork(), .input = input[1]};
    CHECK(server.pid >= 0);
    if (server.pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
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

void mock_stop(mock *server) {
    close(server->input);
    CHECK(waitpid(server->pid, NULL, 0) == server->pid);
}

static void ask(const mock *server, const char *method, const char *path, const char *body,
                char *answer, size_t size) {
    char url[96];
    snprintf(url, sizeof url, "%s%s", server->base, path);
    FILE *sink = fmemopen(answer, size, "w");
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, sink);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    if (body) curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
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
    ask(server, "PUT", "/script/test", json, answer, sizeof answer);
}

int mock_count(const mock *server) {
    char answer[32];
    ask(server, "GET", "/count/test", NULL, answer, sizeof answer);
    return atoi(answer);
}

const char *mock_arrivals(const mock *server) {
    static char answer[65536];
    ask(server, "GET", "/arrivals/test", NULL, answer, sizeof answer);
    return answer;
}

const char *mock_nginx(const mock *server) {
    static char answer[256];
    ask(server, "POST", "/nginx", "", answer, sizeof answer);
    return strtok(answer, "\n");
}

void mock_models(const mock *server) {
    char answer[256];
    ask(server, "PUT", "/models", "{}", answer, sizeof answer);
}
