#ifndef DRIVERS_H
#define DRIVERS_H

#include <redial_curl.h>

#include "../check.h"
#include "../mock.h"

// Retries come soon, and whatever a test must cut short would last an hour.
#define RULED(rule, more)                                                                          \
    "{\"extends\": \"http\", \"backoff\": {\"initial_ms\": 1}, \"max_wait_ms\": 72000000, "        \
    "\"attempt_timeout_ms\": 3600000, \"rules\": [" rule "]" more "}"
#define POLICY(more) RULED("{\"status\": 408, \"action\": \"retry\"}", more)
#define ONE_AN_HOUR POLICY(", \"rate_limit\": {\"requests\": 1, \"per_ms\": 3600000}")
#define ONE_AT_A_TIME POLICY(", \"max_in_flight\": 1")

extern const char *mock_program;
extern mock server;
// A port of ours that nobody listens on.
extern char refusing[32];

#endif
