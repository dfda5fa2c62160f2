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
void mock_kill(mock *server);

// Sets the steps, as JSON in which ' stands for " and ` for \", and forgets earlier arrivals.
void mock_script(const mock *server, const char *steps);
int mock_count(const mock *server);
// The arrivals as JSON, until the next call.
const char *mock_arrivals(const mock *server);
// A number, such as "at_ms" or "connection", of the arrival with this index.
long mock_number(const mock *server, int index, const char *key);

#endif
