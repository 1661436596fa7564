/* Preloaded into topo, to stop it once its output is written and before that is in place.
 *
 * FAULT_SIGNAL      the signal that it gets then, or 0 for a full disk
 * FAULT_NO_TMPFILE  refuse unnamed files, as NFS does */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

int fsync(int file) {
    int number = atoi(getenv("FAULT_SIGNAL"));
    (void)file;
    if (number) return kill(getpid(), number);
    errno = ENOSPC;
    return -1;
}

/* A shell starts a background job with SIGINT ignored. */
__attribute__((constructor)) static void start(void) { signal(SIGINT, SIG_DFL); }

int openat(int folder, const char *path, int flags, ...) {
    int (*real)(int, const char *, int, ...) = dlsym(RTLD_NEXT, "openat");
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if ((flags & O_TMPFILE) != O_TMPFILE || !getenv("FAULT_NO_TMPFILE")) return real(folder, path, flags, mode);
    errno = EOPNOTSUPP;
    return -1;
}
