/* Handles: each keeps a Python object alive, and answers getters from a table that Python filled in beforehand. */
#include "shim.h"

#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* The caller may attach data to a memory. Memories are never freed, and so neither is this. */
typedef struct UserData {
  const void *key;
  void *data;
  struct UserData *next;
} UserData;

typedef struct MemoryFunctions {
  ARGS_HEADER;
  size_t instance_struct_size;
  void *(*get_user_data)(Handle *, const void *);
  void (*set_user_data)(Handle *, const void *, void *, void (*)(void *));
} MemoryFunctions;

static pthread_mutex_t user_data_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(Handle *) released;

static void *get_user_data(Handle *memory, const void *key) {
  pthread_mutex_lock(&user_data_lock);
  UserData *entry = memory->user_data;
  while (entry && entry->key != key) entry = entry->next;
  pthread_mutex_unlock(&user_data_lock);
  return entry ? entry->data : NULL;
}

static void set_user_data(Handle *memory, const void *key, void *data, void (*destructor)(void *)) {
  UserData *entry = malloc(sizeof(UserData));
  if (!entry) return;
  pthread_mutex_lock(&user_data_lock);
  *entry = (UserData){key, data, memory->user_data};
  memory->user_data = entry;
  pthread_mutex_unlock(&user_data_lock);
}

static const MemoryFunctions memory_functions = {
    sizeof(MemoryFunctions), NULL, sizeof(Handle), get_user_data, set_user_data,
};

Handle *new_handle(PyObject *owner, const HandleArgs *const *answers) {
  Handle *handle = malloc(sizeof(Handle));
  if (!handle) return NULL;
  *handle = (Handle){.functions = &memory_functions, .owner = Py_XNewRef(owner), .answers = answers, .holders = 1};
  return handle;
}

/* A destructor may run while an exception unwinds, or after Python has ended, so this only queues the handle. */
void release_handle(Handle *handle) {
  if (!handle || --handle->holders > 0) return;
  handle->next_released = released;
  while (!atomic_compare_exchange_weak(&released, &handle->next_released, handle)) {
  }
}

/* Needs the GIL. */
void free_released_handles(void) {
  for (Handle *handle = atomic_exchange(&released, NULL), *next; handle; handle = next) {
    next = handle->next_released;
    Py_XDECREF(handle->owner);
    free(handle);
  }
}

bool copy_answer(int slot, HandleArgs *args) {
  const HandleArgs *answer = args->handle->answers[slot];
  if (!answer) return false;
  size_t size = args->struct_size < answer->struct_size ? args->struct_size : answer->struct_size;
  memcpy(args->outputs, answer->outputs, size - offsetof(HandleArgs, outputs));
  return true;
}

Error *pjrt_share(HandleArgs *args) {
  args->handle->holders++;
  memcpy(args->outputs, &args->handle, sizeof args->handle);
  return NULL;
}

Error *pjrt_destroy(HandleArgs *args) {
  release_handle(args->handle);
  return NULL;
}
