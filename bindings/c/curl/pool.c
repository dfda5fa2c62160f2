// Keeps calls for reuse, and brings a retrier's woken tokens to them on whichever thread they are.
//
// A call keeps its memory and its token until its multi is freed, so a late wake does no harm.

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

struct pooled_call {
    redial_curl_call call;
    pooled_call *next_free;
    // Other threads use these, under the lock.
    redial_curl_multi *multi;
    uint64_t token;
    bool is_woken;
    pooled_call *next_woken;
};

// A token is an index into `owners`, plus 1.
static struct {
    struct owner {
        pooled_call *call;
        uint64_t next_unused;
    } *owners;
    size_t len, used;
    uint64_t first_unused;
} tokens;

static bool add_tokens(void) {
    size_t len = 2 * tokens.len + 16;
    struct owner *grown = realloc(tokens.owners, len * sizeof *grown);
    if (!grown) return false;
    tokens.owners = grown;
    while (tokens.len < len) {
        grown[tokens.len] = (struct owner){.next_unused = tokens.first_unused};
        tokens.first_unused = ++tokens.len;
    }
    return true;
}

static bool grow_pool(redial_curl_multi *multi) {
    lock();
    pooled_call *pooled = tokens.first_unused || add_tokens() ? calloc(1, sizeof *pooled) : NULL;
    if (pooled) {
        pooled->multi = multi;
        pooled->token = tokens.first_unused;
        tokens.first_unused = tokens.owners[pooled->token - 1].next_unused;
        tokens.owners[pooled->token - 1].call = pooled;
        tokens.used++;
    }
    unlock();
    multi->free_calls = pooled;
    return pooled;
}

redial_curl_call *rdc_new_call(redial_curl_multi *multi, const redial_curl_request *request) {
    if (!multi->free_calls && !grow_pool(multi)) return NULL;
    pooled_call *pooled = multi->free_calls;
    multi->free_calls = pooled->next_free;
    pooled->call = (redial_curl_call){.multi = multi, .request = *request};
    pooled->call.request.options.token = pooled->token;
    return &pooled->call;
}

void rdc_recycle_call(redial_curl_call *call) {
    pooled_call *pooled = (pooled_call *)call;
    pooled->next_free = call->multi->free_calls;
    call->multi->free_calls = pooled;
}

void rdc_free_pool(redial_curl_multi *multi) {
    lock();
    for (pooled_call *pooled; (pooled = multi->free_calls); tokens.used--) {
        multi->free_calls = pooled->next_free;
        tokens.owners[pooled->token - 1] = (struct owner){.next_unused = tokens.first_unused};
        tokens.first_unused = pooled->token;
        free(pooled);
    }
    if (!tokens.used) {
        free(tokens.owners);
        tokens.owners = NULL;
        tokens.len = tokens.first_unused = 0;
    }
    unlock();
}

// `awake` is about to look at its woken calls anyway.
static void wake_call(uint64_t token, const redial_curl_multi *awake) {
    pooled_call *pooled = token - 1 < tokens.len ? tokens.owners[token - 1].call : NULL;
    if (!pooled || pooled->is_woken) return;
    redial_curl_multi *multi = pooled->multi;
    pooled->is_woken = true;
    pooled->next_woken = NULL;
    *(multi->first_woken ? &multi->last_woken->next_woken : &multi->first_woken) = pooled;
    multi->last_woken = pooled;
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
    for (pooled_call *pooled = multi->first_woken; pooled; pooled = pooled->next_woken) {
        pooled->is_woken = false;
        redial_curl_call *call = &pooled->call;
        if (call->step.kind == REDIAL_STEP_WAIT && !call->has_ended) rdc_schedule(call, AT_ONCE);
    }
    multi->first_woken = NULL;
    multi->has_woken = false;
    unlock();
}

void redial_curl_multi_on_wake(redial_curl_multi *multi, void (*wake)(void *data), void *data) {
    lock();
    multi->wake = wake;
    multi->wake_data = data;
    unlock();
}
