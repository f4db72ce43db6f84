// A mesh: a thread for each core of each device, and their semaphores and barriers. One mutex guards all of
// it, so a deadlock is seen exactly: every core that has not ended waits for something that is not there.
#include "core/cancel.h"
#include "core/error.h"
#include "cpu/calls.h"
#include "cpu/pool.h"
#include "cpu/workspace.h"

#include <inttypes.h>
#include <string.h>

enum { STOPPED = -1 }; // the status of a core that another's fault released

typedef enum MeshCoreState {
    CORE_RUNNING,
    CORE_WAITING,
    CORE_AT_BARRIER,
    CORE_BEGINNING,
    CORE_FINISHED
} MeshCoreState;

typedef struct MeshCore {
    struct Mesh *mesh;
    pthread_t thread;
    char *workspace;
    MeshCoreState state;
    const TileSite *site;
    const TileSemaphore *semaphore;
    int64_t wanted;         // the count, or the number of the barrier
    struct MeshCore *first; // of its device, which keeps the next two
    int64_t barriers_passed, at_barrier;
} MeshCore;

typedef struct Mesh {
    TileTask task;
    void *environment;
    int64_t count, cores_of_device, semaphore_bytes;
    const char *const *device_names; // NULL without devices
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int64_t begun, finished;
    Cancellation cancellation;
    _Atomic int64_t status; // of the first fault
    char error[ERROR_TEXT_BYTES];
    MeshCore cores[];
} Mesh;

// Keeps the calling thread's error text, and releases every core.
static void fail(Mesh *mesh, int64_t status) {
    if (mesh->status)
        return;
    mesh->status = status;
    memcpy(mesh->error, tile_last_error(), strlen(tile_last_error()) + 1);
    pthread_cond_broadcast(&mesh->changed);
}

static bool can_go_on(const MeshCore *core) {
    switch (core->state) {
    case CORE_WAITING: return core->semaphore->count >= core->wanted;
    case CORE_AT_BARRIER: return core->first->barriers_passed > core->wanted;
    case CORE_BEGINNING: return core->mesh->begun == core->mesh->count;
    case CORE_FINISHED: return core->mesh->finished == core->mesh->count;
    case CORE_RUNNING: break;
    }
    return true;
}

static void describe_core(const MeshCore *core, int index) {
    const Mesh *mesh = core->mesh;
    tile_error_append("note: ");
    if (mesh->cores_of_device > 1)
        tile_error_append("core %d %s", (int)(core - core->first), mesh->device_names ? "of " : "");
    if (mesh->device_names)
        tile_error_append("device %s ", mesh->device_names[index / mesh->cores_of_device]);
    if (core->state == CORE_FINISHED)
        tile_error_append("has ended");
    else if (core->state == CORE_AT_BARRIER)
        tile_error_append("waits at the barrier at %s", core->site->position);
    else
        tile_error_append("waits at %s for %" PRId64 " on '%s', which holds %" PRId64, core->site->position,
                          core->wanted, core->site->name, core->semaphore->count);
}

static void detect_deadlock(Mesh *mesh) {
    const MeshCore *first = NULL;
    for (const MeshCore *core = mesh->cores; core < mesh->cores + mesh->count; core++) {
        if (can_go_on(core) || core->state == CORE_BEGINNING)
            return;
        if (core->state != CORE_FINISHED && (!first || core->state < first->state))
            first = core;
    }
    if (!first)
        return;
    tile_error_set(first->site->position);
    tile_error_append(": error: nothing can end this wait: no %s can go on [deadlock]\n%s",
                      mesh->device_names ? "device" : "core", first->site->excerpt);
    for (int i = 0; i < mesh->count; i++) {
        tile_error_append("%s", i ? "\n" : "");
        describe_core(&mesh->cores[i], i);
    }
    fail(mesh, TILE_ERROR_DEADLOCK);
}

// With the mutex held. Returns STOPPED if the mesh failed.
static int64_t block(MeshCore *core, MeshCoreState state, const TileSite *site, int64_t wanted) {
    Mesh *mesh = core->mesh;
    core->state = state;
    core->site = site;
    core->wanted = wanted;
    while (!mesh->status && !can_go_on(core)) {
        detect_deadlock(mesh);
        if (!mesh->status)
            cancel_wait(&mesh->changed, &mesh->mutex);
        if (!mesh->status && cancel_is_requested())
            fail(mesh, cancel_fail());
    }
    core->state = CORE_RUNNING;
    return mesh->status ? STOPPED : TILE_OK;
}

void *tile_rt_peer_address(void *worker, void *address, int64_t target) {
    const MeshCore *core = worker;
    return core->mesh->cores[target].workspace + ((char *)address - core->workspace);
}

void tile_rt_signal(void *worker, TileSemaphore *semaphore, int64_t count, int64_t target,
                    const TileSite *site) {
    MeshCore *core = worker;
    Mesh *mesh = core->mesh;
    uintptr_t offset = (uintptr_t)semaphore - (uintptr_t)core->workspace;
    if (offset < (uintptr_t)mesh->semaphore_bytes) // else it is the program's, and all cores share it
        semaphore = tile_rt_peer_address(worker, semaphore, target);
    pthread_mutex_lock(&mesh->mutex);
    semaphore->count += count;
    semaphore->last_added = site;
    pthread_mutex_unlock(&mesh->mutex);
    pthread_cond_broadcast(&mesh->changed);
}

int64_t tile_rt_wait(void *worker, TileSemaphore *semaphore, int64_t count, const TileSite *site) {
    MeshCore *core = worker;
    pthread_mutex_lock(&core->mesh->mutex);
    core->semaphore = semaphore;
    int64_t status = block(core, CORE_WAITING, site, count);
    if (!status)
        semaphore->count -= count;
    pthread_mutex_unlock(&core->mesh->mutex);
    return status;
}

int64_t tile_rt_barrier(void *worker, const TileSite *site) {
    MeshCore *core = worker;
    Mesh *mesh = core->mesh;
    pthread_mutex_lock(&mesh->mutex);
    int64_t number = core->first->barriers_passed;
    if (++core->first->at_barrier == mesh->cores_of_device) {
        core->first->at_barrier = 0;
        core->first->barriers_passed++;
        pthread_cond_broadcast(&mesh->changed);
    }
    int64_t status = block(core, CORE_AT_BARRIER, site, number);
    pthread_mutex_unlock(&mesh->mutex);
    return status;
}

int64_t tile_rt_poll(void *worker) {
    return ((const MeshCore *)worker)->mesh->status ? STOPPED : TILE_OK;
}

// `arrived` counts the cores that have got to this state.
static int64_t wait_for_all(MeshCore *core, MeshCoreState state, int64_t *arrived) {
    Mesh *mesh = core->mesh;
    pthread_mutex_lock(&mesh->mutex);
    if (++*arrived == mesh->count)
        pthread_cond_broadcast(&mesh->changed);
    int64_t status = block(core, state, NULL, 0);
    pthread_mutex_unlock(&mesh->mutex);
    return status;
}

int64_t tile_rt_begin(void *worker) {
    MeshCore *core = worker;
    return wait_for_all(core, CORE_BEGINNING, &core->mesh->begun);
}

int64_t tile_rt_finish(void *worker) {
    MeshCore *core = worker;
    return wait_for_all(core, CORE_FINISHED, &core->mesh->finished);
}

static void *run_core(void *argument) {
    MeshCore *core = argument;
    Mesh *mesh = core->mesh;
    Cancellation *before = cancel_join(&mesh->cancellation);
    int64_t status = mesh->task(mesh->environment, core, core->workspace, core - mesh->cores);
    cancel_join(before);
    pthread_mutex_lock(&mesh->mutex);
    if (status)
        fail(mesh, status);
    pthread_mutex_unlock(&mesh->mutex);
    return NULL;
}

static void run_cores(Mesh *mesh) {
    int started = 1;
    while (started < mesh->count &&
           tile_thread_start(&mesh->cores[started].thread, run_core, &mesh->cores[started]))
        started++;
    if (started == mesh->count) {
        run_core(&mesh->cores[0]);
    } else {
        tile_error_set("error: cannot start a thread for each core of the mesh [memory]");
        pthread_mutex_lock(&mesh->mutex);
        fail(mesh, TILE_ERROR_MEMORY);
        pthread_mutex_unlock(&mesh->mutex);
    }
    while (--started)
        pthread_join(mesh->cores[started].thread, NULL);
}

int64_t tile_rt_devices(TileTask task, void *environment, int64_t workspace_bytes, int64_t cores,
                        int64_t semaphore_bytes, int64_t devices, const char *const *names) {
    int64_t threads = cores * devices;
    Mesh *mesh = tile_rt_acquire((int64_t)sizeof(Mesh) + threads * (int64_t)sizeof(MeshCore));
    if (!mesh)
        return TILE_ERROR_MEMORY;
    *mesh = (Mesh){.task = task,
                   .environment = environment,
                   .cores_of_device = cores,
                   .device_names = names,
                   .semaphore_bytes = semaphore_bytes,
                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER};
    cancel_init(&mesh->cancellation);
    for (char *workspace;
         mesh->count < threads && (workspace = tile_workspace_acquire(workspace_bytes, (int)mesh->count));
         mesh->count++)
        mesh->cores[mesh->count] = (MeshCore){.mesh = mesh,
                                              .workspace = memset(workspace, 0, (size_t)semaphore_bytes),
                                              .first = &mesh->cores[mesh->count / cores * cores]};
    if (mesh->count == threads)
        run_cores(mesh);
    else
        fail(mesh, TILE_ERROR_MEMORY);
    int64_t status = mesh->status;
    if (status)
        tile_error_set(mesh->error);
    for (int i = 0; i < mesh->count; i++)
        tile_rt_release(mesh->cores[i].workspace);
    pthread_cond_destroy(&mesh->changed);
    pthread_mutex_destroy(&mesh->mutex);
    tile_rt_release(mesh);
    return status;
}

int64_t tile_rt_mesh(TileTask task, void *environment, int64_t workspace_bytes, int64_t cores,
                     int64_t semaphore_bytes) {
    return tile_rt_devices(task, environment, workspace_bytes, cores, semaphore_bytes, 1, NULL);
}
