// Runs redial-mock, and asks it what arrived.

#ifndef MOCK_H
#define MOCK_H

#include <sys/types.h>

typedef struct {
    pid_t pid;
    // The mock exits when this closes, even if a test fails.
    int input;
    char base[64];
    // Plays the script.
    char url[96];
} mock;

mock mock_start(const char *program);
// The mock then stops the servers that it has started.
void mock_stop(mock *server);
// Makes a request, from any thread, and returns its status. `answer` may be NULL, or is yours to free.
long mock_ask(const char *method, const char *url, const char *body, size_t len, char **answer);

// The rest are for one thread, and the text that they give lasts until the next of them.
// Starts an nginx, and gives its base URL for HTTP/1.1.
const char *mock_nginx(const mock *server);
// Sets the steps, as JSON in which ' stands for " and ` for \", and forgets earlier arrivals.
void mock_script(const mock *server, const char *steps);
int mock_count(const mock *server);
// The arrivals as JSON.
const char *mock_arrivals(const mock *server);

#endif
