// What a guest must leave as it found it.
#ifndef GUEST_PROCESS_H
#define GUEST_PROCESS_H

#include <assert.h>
#include <stdio.h>
#include <unistd.h>

static inline int count_threads(void) {
    FILE *status = fopen("/proc/self/status", "r");
    int count = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        sscanf(line, "Threads: %d", &count);
    fclose(status);
    return count;
}

// The system still counts a thread for a moment after it is joined.
static inline void expect_threads(int count) {
    for (int tries = 0; count_threads() != count; tries++) {
        assert(tries < 10000);
        usleep(1000);
    }
}

#endif
