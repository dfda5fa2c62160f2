// Which call is due next.

#include <stdlib.h>

#include "internal.h"

// Calls that are due at once run in the order in which they became so.
static bool is_before(const redial_curl_call *a, const redial_curl_call *b) {
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->turn < b->turn;
}

static void place(redial_curl_call **heap, redial_curl_call *call, size_t index) {
    heap[index] = call;
    call->heap_index = index;
}

static void sift(redial_curl_call *call) {
    redial_curl_call **heap = call->multi->calls;
    size_t index = call->heap_index, len = call->multi->call_count;
    for (; index > 0 && is_before(call, heap[(index - 1) / 2]); index = (index - 1) / 2) {
        place(heap, heap[(index - 1) / 2], index);
    }
    for (size_t child; (child = 2 * index + 1) < len; index = child) {
        if (child + 1 < len && is_before(heap[child + 1], heap[child])) child++;
        if (!is_before(heap[child], call)) break;
        place(heap, heap[child], index);
    }
    place(heap, call, index);
}

void rdc_schedule(redial_curl_call *call, uint64_t due_ns) {
    if (call->due_ns == due_ns) return;
    call->due_ns = due_ns;
    call->turn = call->multi->turns++;
    sift(call);
}

bool rdc_add_call(redial_curl_call *call) {
    redial_curl_multi *multi = call->multi;
    if (multi->call_count == multi->call_capacity) {
        size_t capacity = 2 * multi->call_capacity + 1;
        redial_curl_call **grown = realloc(multi->calls, capacity * sizeof *grown);
        if (!grown) return false;
        multi->calls = grown;
        multi->call_capacity = capacity;
    }
    call->heap_index = multi->call_count++;
    call->due_ns = NEVER;
    rdc_schedule(call, AT_ONCE);
    return true;
}

void rdc_remove_call(redial_curl_call *call) {
    redial_curl_call *last = call->multi->calls[--call->multi->call_count];
    if (last == call) return;
    last->heap_index = call->heap_index;
    sift(last);
}
