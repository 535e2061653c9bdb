/* A guest to debug. The tests know its lines by their comments. */
static int samples[4] = {10, 20, 30, 40};
static int (*volatile chosen)(int);

static inline int ratio(int total, int count) {
    return total / count; /* divide */
}

__attribute__((noinline)) static int sum(int count) {
    int total = 0;
    for (int i = 0; i < count; i++) total += samples[i]; /* read */
    return total;
}

__attribute__((noinline)) static int descend(int levels, int count) {
    volatile int kept = levels; /* keep */
    if (!levels) return sum(count); /* bottom */
    int below = descend(levels - 1, count); /* recurse */
    return below + kept - levels;
}

__attribute__((export_name("average"))) int average(int count) {
    int total = descend(2, count); /* total */
    return ratio(total, count); /* ratio */
}

__attribute__((export_name("dispatch"))) int dispatch(int argument) {
    if (argument > 100) chosen = sum;
    return chosen(argument) + 1; /* dispatch */
}

__attribute__((export_name("pair"))) int pair(volatile int *at) {
    int first = at[0]; /* first */
    return first + at[1]; /* second */
}

__attribute__((export_name("spin"))) void spin(void) {
    for (;;) ((volatile int *)samples)[0]++; /* spin */
}
