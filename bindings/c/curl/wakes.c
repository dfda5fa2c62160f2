// Brings a retrier's woken tokens to their calls, whichever client and thread those are on.

#include <stdlib.h>

#include "internal.h"

#ifdef _WIN32
#include <windows.h>
static SRWLOCK mutex = SRWLOCK_INIT;
static void lock(void) { AcquireSRWLockExclusive(&mutex); }
static void unlock(void) { ReleaseSRWLockExclusive(&mutex); }
#else
#include <pthread.h>
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
#endif

typedef struct {
    redial_curl_call *call;
    uint64_t next_unused;
} owner;

// A token is an index here, plus 1.
static struct {
    owner *owners;
    size_t len, used;
    uint64_t first_unused;
} tokens;

static bool add_tokens(void) {
    size_t len = 2 * tokens.len + 16;
    owner *grown = realloc(tokens.owners, len * sizeof *grown);
    if (!grown) return false;
    tokens.owners = grown;
    while (tokens.len < len) {
        grown[tokens.len] = (owner){.next_unused = tokens.first_unused};
        tokens.first_unused = ++tokens.len;
    }
    return true;
}

bool rdc_give_token(redial_curl_call *call) {
    lock();
    bool has_room = tokens.first_unused || add_tokens();
    if (has_room) {
        call->token = tokens.first_unused;
        tokens.first_unused = tokens.owners[call->token - 1].next_unused;
        tokens.owners[call->token - 1].call = call;
        tokens.used++;
    }
    unlock();
    return has_room;
}

static void return_token(redial_curl_call *call) {
    lock();
    tokens.owners[call->token - 1] = (owner){.next_unused = tokens.first_unused};
    tokens.first_unused = call->token;
    if (--tokens.used == 0) {
        free(tokens.owners);
        tokens.owners = NULL;
        tokens.len = tokens.first_unused = 0;
    }
    unlock();
}

// `awake` is about to look at its woken calls anyway.
static void wake_call(uint64_t token, const redial_curl_multi *awake) {
    redial_curl_call *call = token - 1 < tokens.len ? tokens.owners[token - 1].call : NULL;
    if (!call || call->is_woken) return;
    redial_curl_multi *multi = call->multi;
    call->is_woken = true;
    call->next_woken = NULL;
    *(multi->first_woken ? &multi->last_woken->next_woken : &multi->first_woken) = call;
    multi->last_woken = call;
    if (!atomic_exchange(&multi->has_woken, true) && multi != awake) multi->wake(multi->wake_data);
}

static void pass_wakes(const redial_retrier *retrier, const redial_curl_multi *awake) {
    uint64_t woken[64];
    size_t count;
    while ((count = redial_retrier_take_woken(retrier, woken, sizeof woken / sizeof *woken))) {
        lock();
        for (size_t i = 0; i < count; i++) wake_call(woken[i], awake);
        unlock();
    }
}

void rdc_pass_wakes(redial_curl_multi *multi) { pass_wakes(multi->retrier, multi); }

void redial_curl_wake(const redial_retrier *retrier) { pass_wakes(retrier, NULL); }

void rdc_schedule_woken(redial_curl_multi *multi) {
    if (!multi->has_woken) return;
    lock();
    for (redial_curl_call *call = multi->first_woken; call; call = call->next_woken) {
        call->is_woken = false;
        if (call->use.phase == PHASE_WAITING) rdc_schedule(call, 0);
    }
    multi->first_woken = NULL;
    multi->has_woken = false;
    unlock();
}

void rdc_stop_wakes(redial_curl_multi *multi) {
    for (redial_curl_call *call = multi->free_calls; call; call = call->next_free) {
        return_token(call);
    }
}

void redial_curl_multi_on_wake(redial_curl_multi *multi, void (*wake)(void *data), void *data) {
    lock();
    multi->wake = wake;
    multi->wake_data = data;
    unlock();
}
