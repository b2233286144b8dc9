/* Spoils one thing that the core needs of GHC's runtime. The linker sends pinfold_hs_start here. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime.h"

static const char *fault;
static uintptr_t wrong_table[4096];

static const void *give_wrong_table(void) { return wrong_table; }
static void do_nothing(void) {}

static int deny_process_vm_readv(void) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
         syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
}

/* Gives 0 unless the kernel takes no filter. */
int choose_fault(const char *name) {
  fault = name;
  return strcmp(name, "denied") == 0 ? deny_process_vm_readv() : 0;
}

void __real_pinfold_hs_start(const struct pinfold_hs_runtime *runtime);

void __wrap_pinfold_hs_start(const struct pinfold_hs_runtime *real) {
  static struct pinfold_hs_runtime runtime;
  runtime = *real;
  if (strcmp(fault, "all-alive") == 0) memset(wrong_table, 8, sizeof wrong_table);
  if (strncmp(fault, "all-", 4) == 0) runtime.name_table = give_wrong_table;
  if (strcmp(fault, "never-collects") == 0) runtime.make_collection_due = do_nothing;
  __real_pinfold_hs_start(&runtime);
}
