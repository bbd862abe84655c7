/* Holds a pod's namespaces open, as registry.k8s.io/pause does. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void leave(int number) {
  (void)number;
  _exit(0);
}

int main(int count, char **arguments) {
  // kubeadm runs `pause -v` as a job, to see that the cluster works.
  if (count > 1) return strcmp(arguments[1], "-v") != 0;
  signal(SIGINT, leave);
  signal(SIGTERM, leave);
  signal(SIGCHLD, SIG_IGN);
  for (;;) pause();
}
