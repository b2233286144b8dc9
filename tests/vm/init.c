/* The virtual machine's first process: runs each program in /tests, and powers off. */
#include "../contiguous/pages.h"
#include <glob.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/utsname.h>

int main(void) {
  struct utsname system;
  glob_t tests;
  int failures = 0;
  setvbuf(stdout, NULL, _IONBF, 0);
  CHECK(getpid() == 1 && uname(&system) == 0);
  CHECK(mount("proc", "/proc", "proc", 0, NULL) == 0 && mount("sysfs", "/sys", "sysfs", 0, NULL) == 0);
  CHECK(mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, NULL) == 0 && glob("/tests/*", 0, NULL, &tests) == 0);
  for (char **test = tests.gl_pathv; *test; test++) {
    pid_t child = fork();
    if (child == 0) _exit(execl(*test, *test, NULL));
    int status = wait_for(child);
    printf("%s: %s on Linux %s\n", status ? "FAILED" : "ok", *test, system.release);
    failures += status != 0;
  }
  if (failures == 0) puts("all passed");
  reboot(RB_POWER_OFF);
}
