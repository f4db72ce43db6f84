// Says that a crash is tilec's fault, and what to try, before the process ends as it would have.
#include "driver/crash.h"

#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static void explain_crash(int number) {
    static const char TEXT[] =
        "tilec: error: tilec crashed; this is a fault in tilec or in LLVM, not in the source [internal]\n"
        "help: -O0 or another --cpu may avoid it; please report it with the source and the command\n";
    (void)!write(STDERR_FILENO, TEXT, sizeof TEXT - 1);
    raise(number);
}

void crash_explain_from_now_on(void) {
    static const int SIGNALS[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    static char spare_stack[64 << 10];
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction action = {.sa_handler = explain_crash, .sa_flags = (int)(SA_ONSTACK | SA_RESETHAND)},
                     earlier;
    for (size_t i = 0; i < sizeof SIGNALS / sizeof *SIGNALS; i++)
        if (sigaction(SIGNALS[i], NULL, &earlier) == 0 &&
            earlier.sa_handler == SIG_DFL) // a sanitizer says more
            sigaction(SIGNALS[i], &action, NULL);
}
