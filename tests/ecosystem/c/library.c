/* A library that keeps its state in `__thread`. */

#include <dlfcn.h>
#include <stdlib.h>

static __thread long total;

/* Adds to the total, calling back before each addition. The compiler keeps the total's address throughout. */
long sum_with_pauses(long step, int times, void (*pause)(void)) {
    total = 0;
    while (times-- > 0) {
        pause();
        total += step;
    }
    return total;
}

/* Loads the plug-in, if that has not happened yet, and calls it. */
long add_in_plugin(long step) {
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    if (!plugin) abort();
    return ((long (*)(long))dlsym(plugin, "add"))(step);
}
