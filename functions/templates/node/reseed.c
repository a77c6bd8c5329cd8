// A Node.js addon that is one function: it has OpenSSL take a new seed from the kernel, which
// JavaScript cannot ask for. Without that, copies of a snapshot would make the same keys and UUIDs.
#include <stddef.h>

// Node itself has these. Its handles are all pointers.
int RAND_poll(void);
int napi_throw_error(void *env, const char *code, const char *message);
int napi_create_function(void *env, const char *name, size_t length, void *(*body)(void *, void *),
                         void *data, void **result);

static void *reseed(void *env, void *call) {
    (void)call;
    if (RAND_poll() != 1)
        napi_throw_error(env, NULL, "OpenSSL cannot be reseeded");
    return NULL;
}

void *napi_register_module_v1(void *env, void *exports) {
    napi_create_function(env, NULL, 0, reseed, NULL, &exports);
    return exports;
}
