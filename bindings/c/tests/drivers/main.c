// The libcurl drivers against mocks on loopback: drivers MOCK [PART OF A NAME]. Sends are counted at the server.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "drivers.h"

const char *mock_program;
mock server;
char refusing[32];

static int reserve_refusing_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int held = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(held, (struct sockaddr *)&address, len) == 0);
    CHECK(getsockname(held, (struct sockaddr *)&address, &len) == 0);
    snprintf(refusing, sizeof refusing, "127.0.0.1:%d", ntohs(address.sin_port));
    return held;
}

int main(int argc, char **argv) {
    CHECK(argc >= 2 && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    alarm(300); // turns a hang into a failure
    setvbuf(stdout, NULL, _IOLBF, 0);
    server = mock_start(mock_program = argv[1]);
    int held = reserve_refusing_port();
    run_tests(argc > 2 ? argv[2] : "");
    close(held);
    mock_stop(&server);
    curl_global_cleanup();
}
