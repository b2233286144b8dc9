/* Linked into libpinfold.so alone. One initial-exec access makes the loader put all of the library's
 * thread-local storage at a fixed offset, which src/sys/fixed_offset.rs then relies on. */
static __thread char any __attribute__((tls_model("initial-exec")));

__attribute__((visibility("hidden"))) char *pinfold_claim_static_tls(void) { return &any; }
