// Which call is due next.

#include <stdlib.h>

#include "internal.h"

// Calls that are due at once are tended in the order in which they became so.
static bool is_before(const redial_curl_call *a, const redial_curl_call *b) {
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->turn < b->turn;
}

static void place(agenda *heap, redial_curl_call *call, size_t index) {
    heap->calls[index] = call;
    call->agenda_index = index;
}

static void sift(agenda *heap, redial_curl_call *call) {
    size_t index = call->agenda_index;
    for (; index > 0 && is_before(call, heap->calls[(index - 1) / 2]); index = (index - 1) / 2) {
        place(heap, heap->calls[(index - 1) / 2], index);
    }
    for (size_t child; (child = 2 * index + 1) < heap->len; index = child) {
        if (child + 1 < heap->len && is_before(heap->calls[child + 1], heap->calls[child])) child++;
        if (!is_before(heap->calls[child], call)) break;
        place(heap, heap->calls[child], index);
    }
    place(heap, call, index);
}

void rdc_schedule(redial_curl_call *call, uint64_t due_ns) {
    agenda *heap = &call->multi->agenda;
    if (call->due_ns == due_ns) return;
    call->due_ns = due_ns;
    call->turn = heap->turns++;
    sift(heap, call);
}

bool rdc_agenda_add(redial_curl_call *call) {
    agenda *heap = &call->multi->agenda;
    if (heap->len == heap->capacity) {
        size_t capacity = 2 * heap->capacity + 1;
        redial_curl_call **grown = realloc(heap->calls, capacity * sizeof *grown);
        if (!grown) return false;
        heap->calls = grown;
        heap->capacity = capacity;
    }
    call->agenda_index = heap->len++;
    call->due_ns = NEVER;
    rdc_schedule(call, 0);
    return true;
}

void rdc_agenda_remove(redial_curl_call *call) {
    agenda *heap = &call->multi->agenda;
    redial_curl_call *last = heap->calls[--heap->len];
    if (last == call) return;
    last->agenda_index = call->agenda_index;
    sift(heap, last);
}
