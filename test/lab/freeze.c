// freeze PID CONDITION...  Runs in the virtual machine, and stops the keeper as soon as every condition holds.
//
// A condition is FILE=TEXT, for a file that holds the text, or !FILE, for one that is absent. It prints `armed` when it
// is watching, and ends when it has sent the signal. It writes no file and syncs nothing.
#define _GNU_SOURCE
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

static const char *const FOLDERS[] = {"/var/lib/etcd-warden", "/etc/kubernetes/manifests", "/var/lib/etcd"};

static bool holds(const char *condition) {
  static char content[1 << 20];
  if (condition[0] == '!') return access(condition + 1, F_OK) != 0;
  const char *text = strchr(condition, '=');
  if (!text) errx(2, "%s is neither FILE=TEXT nor !FILE", condition);
  char *path = strndup(condition, text - condition);
  FILE *file = fopen(path, "r");
  free(path);
  if (!file) return false;
  content[fread(content, 1, sizeof content - 1, file)] = 0;
  fclose(file);
  return strstr(content, text + 1);
}

int main(int count, char **args) {
  pid_t keeper = count > 2 ? atoi(args[1]) : 0;
  if (keeper <= 1) errx(2, "usage: freeze PID CONDITION...");
  // With one processor, this runs before the keeper's next instruction, so the shortest phase is caught.
  if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 50})) err(1, "sched_setscheduler");
  int events = inotify_init(), journal = -1;
  for (size_t i = 0; i < sizeof FOLDERS / sizeof *FOLDERS; i++) {
    int watch = inotify_add_watch(events, FOLDERS[i], IN_CLOSE_NOWRITE | IN_MOVED_TO);
    if (watch < 0) err(1, "%s", FOLDERS[i]);
    if (i == 0) journal = watch;
  }
  puts("armed");
  fflush(stdout);

  // A change counts once the keeper has closed the folder that it syncs. Before that, a cut may rightly undo it.
  bool is_journal_in_flight = false;
  for (;;) {
    _Alignas(struct inotify_event) char buffer[1 << 16];
    ssize_t length = read(events, buffer, sizeof buffer);
    if (length <= 0) err(1, "inotify");
    bool is_due = false;
    for (char *next = buffer; next < buffer + length;) {
      const struct inotify_event *event = (const void *)next;
      next += sizeof *event + event->len;
      bool closes_folder = event->mask & IN_CLOSE_NOWRITE && event->len == 0;
      is_due |= closes_folder;
      if (event->wd == journal && (closes_folder || event->mask & IN_MOVED_TO)) is_journal_in_flight = !closes_folder;
    }
    is_due &= !is_journal_in_flight;
    for (int i = 2; is_due && i < count; i++) is_due = holds(args[i]);
    if (!is_due) continue;
    if (kill(keeper, SIGSTOP)) err(1, "kill");
    return 0;
  }
}
