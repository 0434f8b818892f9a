/* Reading a buffer back.
 *
 * jaxlib starts a read holding the GIL, and frees the destination if another thread then reads the same array. Python
 * code can lose the GIL at any point, so the read is queued.
 */
#include "shim.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  ARGS_HEADER;
  const int64_t *minor_to_major;
  size_t minor_to_major_size;
  const int64_t *tile_dims;
  const size_t *tile_dim_sizes;
  size_t num_tiles;
} TiledLayout;

typedef struct {
  ARGS_HEADER;
  TiledLayout tiled;
  enum { TILED, STRIDES } type;
} Layout;

struct ToHostArgs {
  ARGS_HEADER;
  Handle *src;
  Layout *host_layout;
  void *dst;
  size_t dst_size;
  Event *event;
};

/* The caller's arguments do not outlive its call, so a read has a copy. */
typedef struct {
  Job job;
  const Handler *handler;
  ToHostArgs args;
  Layout layout;
  int64_t minor_to_major[];
} Read;

static Error *perform_read(Job *job) {
  Read *read = (Read *)job;
  Error *error = enter_python(read->handler, &read->args);
  read->args.src->readers--;
  release_handle(read->args.src);
  return error;
}

static Read *new_read(const Handler *handler, const ToHostArgs *args) {
  size_t order_size = args->host_layout ? args->host_layout->tiled.minor_to_major_size * sizeof(int64_t) : 0;
  Read *read = malloc(sizeof(Read) + order_size);
  if (!read) return NULL;
  *read = (Read){.job = {.event.holders = 2, .perform = perform_read}, .handler = handler, .args = *args};
  if (args->host_layout) {
    read->layout = *args->host_layout;
    if (order_size) memcpy(read->minor_to_major, read->layout.tiled.minor_to_major, order_size);
    read->layout.tiled.minor_to_major = read->minor_to_major;
    read->args.host_layout = &read->layout;
  }
  return read;
}

Error *start_read(const Handler *handler, ToHostArgs *args) {
  if (args->host_layout && (args->host_layout->type != TILED || args->host_layout->tiled.num_tiles))
    return new_error(UNIMPLEMENTED, "error: a host layout can only be an order of the dimensions");
  args->event = &ready_event;
  if (!args->dst || must_stay_on_this_thread()) return call_python(handler, args); /* no dst: asks for the size */

  Read *read = start_worker() ? new_read(handler, args) : NULL;
  if (!read) return new_error(INTERNAL, "error: the host is out of memory or threads");
  args->event = &read->job.event;
  args->src->holders++;
  args->src->readers++;
  queue_job(&read->job);
  return NULL;
}
