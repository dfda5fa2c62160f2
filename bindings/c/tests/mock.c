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

long mock_ask(const char *method, const char *url, const char *body, size_t len, char **answer) {
    char *text;
    size_t text_len;
    FILE *sink = open_memstream(&text, &text_len);
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, sink);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)len);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    long status = 0;
    CHECK(!curl_easy_perform(easy) && !curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status) && !fclose(sink));
    curl_easy_cleanup(easy);
    if (status >= 300) fprintf(stderr, "%s: %s\n", url, text);
    if (answer) *answer = text;
    else free(text);
    return status;
}

// The answer lasts until the next.
static char *ask(const mock *server, const char *method, const char *path, const char *body) {
    static char *answer;
    free(answer);
    char url[96];
    snprintf(url, sizeof url, "%s%s", server->base, path);
    CHECK(mock_ask(method, url, body, strlen(body), &answer) < 300);
    return answer;
}

void mock_script(const mock *server, const char *steps) {
    char json[1024], *end = json;
    CHECK(2 * strlen(steps) < sizeof json);
    for (; *steps; steps++) {
        if (*steps == '`') *end++ = '\\';
        *end++ = *steps == '`' || *steps == '\'' ? '"' : *steps;
    }
    *end = '\0';
    ask(server, "PUT", "/script/test", json);
}

int mock_count(const mock *server) { return atoi(ask(server, "GET", "/count/test", "")); }

const char *mock_arrivals(const mock *server) { return ask(server, "GET", "/arrivals/test", ""); }

const char *mock_nginx(const mock *server) { return strtok(ask(server, "POST", "/nginx", ""), "\n"); }
