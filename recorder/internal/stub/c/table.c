#include "table.h"

struct call_variant {
    u32 number, selector;
    struct call_spec spec;
};

#include "calls_table.inc"

static const struct call_spec unknown_call = {CALL_UNKNOWN, WAITS_MAYBE, 0, 0, 0, {{0}}};

FAST_PATH const struct call_spec *call_lookup(u32 number, const u64 *args) {
    if (number >= COUNT(call_specs) || call_specs[number].support == CALL_UNKNOWN)
        return &unknown_call;
    if (likely(call_specs[number].support != CALL_VARIES))
        return &call_specs[number];

    u64 key = (u64)number << 32 | (u32)args[call_specs[number].operand];
    for (u32 low = 0, high = COUNT(call_variants); low < high;) {
        const struct call_variant *v = &call_variants[(low + high) / 2];
        u64 middle = (u64)v->number << 32 | v->selector;
        if (middle == key)
            return &v->spec;
        if (middle < key)
            low = v - call_variants + 1;
        else
            high = v - call_variants;
    }
    return &unknown_call;
}

int call_selector(u32 number) {
    bool varies = number < COUNT(call_specs) && call_specs[number].support == CALL_VARIES;
    return varies ? call_specs[number].operand : -1;
}
