/* Running a program for a thread that is not Python's.
 *
 * torch-xla runs programs on such threads, and Python's thread may wait for them without giving up the GIL. So the call
 * returns at once, with handles that answer their getters and get their values when the queued run is done.
 */
#include "shim.h"

#include <stdlib.h>

typedef struct {
  ARGS_HEADER;
  void *send_callbacks, *recv_callbacks;
  size_t num_send_ops, num_recv_ops;
  int launch_id;
  int64_t *non_donatable_input_indices;
  size_t num_non_donatable_input_indices;
} ExecuteOptions;

struct ExecuteArgs {
  ARGS_HEADER;
  Handle *executable;
  ExecuteOptions *options;
  Handle ***argument_lists;
  size_t num_devices, num_args;
  Handle ***output_lists;
  Event **device_complete_events;
  Handle *execute_device;
};

/* What an executable says of its results beforehand, in the place of an answer. See promises.py. */
typedef struct {
  ARGS_HEADER;
  Handle *executable;
  size_t num_outputs, num_devices;
  Handle *const *devices;
  const HandleArgs *const *const *answers; /* device by device, each result's */
} Promises;

/* The caller's arguments do not outlive its call, so a run has a copy. Their lists follow it in memory. */
typedef struct {
  Job job;
  const Handler *handler;
  ExecuteArgs args;
  ExecuteOptions options;
  size_t num_handles;
  Handle *handles[]; /* device by device, its arguments and then its results */
} Run;

static const Promises *promises_of(int slot, const ExecuteArgs *args) {
  return (const Promises *)args->executable->answers[slot];
}

bool must_queue_run(int slot, const ExecuteArgs *args) {
  return promises_of(slot, args) && !PyGILState_GetThisThreadState() && !must_stay_on_this_thread();
}

static void release_handles(Run *run) {
  for (size_t index = 0; index < run->num_handles; index++) release_handle(run->handles[index]);
  release_handle(run->args.executable);
}

static Error *perform_run(Job *job) {
  Run *run = (Run *)job;
  Error *error = enter_python(run->handler, &run->args);
  release_handles(run);
  return error;
}

static Run *new_run(const Handler *handler, const ExecuteArgs *args, size_t num_outputs) {
  size_t devices = args->num_devices, num_handles = devices * (args->num_args + num_outputs);
  size_t num_kept = args->options->num_non_donatable_input_indices;
  Run *run = calloc(1, sizeof(Run) + (num_handles + 2 * devices) * sizeof(void *) + num_kept * sizeof(int64_t));
  if (!run) return NULL;
  *run = (Run){{.perform = perform_run, .is_run = true}, handler, *args, *args->options, num_handles};
  run->args.options = &run->options;
  run->args.argument_lists = (Handle ***)(run->handles + num_handles);
  run->args.output_lists = run->args.argument_lists + devices;
  run->args.device_complete_events = NULL;
  run->options.non_donatable_input_indices = (int64_t *)(run->args.output_lists + devices);
  for (size_t index = 0; index < num_kept; index++)
    run->options.non_donatable_input_indices[index] = args->options->non_donatable_input_indices[index];
  args->executable->holders++;
  for (size_t at = 0; at < devices; at++) {
    Handle **arguments = run->args.argument_lists[at] = run->handles + at * (args->num_args + num_outputs);
    run->args.output_lists[at] = arguments + args->num_args;
    for (size_t index = 0; index < args->num_args; index++) {
      arguments[index] = args->argument_lists[at][index];
      arguments[index]->holders++;
    }
  }
  return run;
}

static bool add_results(Run *run, const Promises *promises, size_t first_device) {
  const HandleArgs *const *const *answers = promises->answers + first_device * promises->num_outputs;
  for (size_t at = 0; at < run->args.num_devices; at++)
    for (size_t index = 0; index < promises->num_outputs; index++)
      if (!(run->args.output_lists[at][index] = new_handle(NULL, *answers++))) return false;
  return true;
}

Error *queue_run(int slot, const Handler *handler, ExecuteArgs *args) {
  const Promises *promises = promises_of(slot, args);
  size_t first = 0;
  while (args->execute_device && first < promises->num_devices && promises->devices[first] != args->execute_device)
    first++;
  if (first + args->num_devices > promises->num_devices)
    return new_error(INVALID_ARGUMENT, "error: the program was not compiled for these devices");

  Run *run = start_worker() ? new_run(handler, args, promises->num_outputs) : NULL;
  if (!run || !add_results(run, promises, first)) {
    if (run) release_handles(run);
    free(run);
    return new_error(INTERNAL, "error: the host is out of memory or threads");
  }
  run->job.event.holders = 1 + (args->device_complete_events ? args->num_devices : 0);
  for (size_t at = 0; at < args->num_devices; at++) {
    if (args->device_complete_events) args->device_complete_events[at] = &run->job.event;
    for (size_t index = 0; index < promises->num_outputs; index++)
      (args->output_lists[at][index] = run->args.output_lists[at][index])->holders++;
  }
  queue_job(&run->job);
  return NULL;
}
