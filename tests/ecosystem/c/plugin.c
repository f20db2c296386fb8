/* The loader fills in the first for every thread when it loads this, and the second at a thread's first use. */
static __thread long at_once __attribute__((tls_model("initial-exec"))) = 1000;
static __thread long on_demand __attribute__((tls_model("global-dynamic"))) = 234;

long add(long step) {
    at_once += step;
    on_demand += step;
    return at_once + on_demand;
}
