// The last words of a process that crashes.
#ifndef DRIVER_CRASH_H
#define DRIVER_CRASH_H

void crash_explain_from_now_on(void);

#endif
