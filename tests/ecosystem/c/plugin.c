#include <pthread.h>

/* The loader fills in the first for every thread when it loads this, and the second at a thread's first use. */
static __thread long at_once __attribute__((tls_model("initial-exec"))) = 1000;
static __thread long on_demand __attribute__((tls_model("global-dynamic"))) = 234;

long add(long step) {
    at_once += step;
    on_demand += step;
    return at_once + on_demand;
}

/* While this runs the loader holds its lock, so the worker must not need that to wait on a condition. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static void *work(void *nothing) {
    struct timespec long_ago = {0, 0};
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&never, &mutex, &long_ago);
    pthread_mutex_unlock(&mutex);
    return nothing;
}

__attribute__((constructor)) static void start_and_join_a_worker(void) {
    pthread_t worker;
    if (pthread_create(&worker, NULL, work, NULL) == 0) pthread_join(worker, NULL);
}
