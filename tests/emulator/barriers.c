// The barriers of a warp, a block and a cluster. Threads that have exited are not waited for.
#include "instructions.h"
#include "knowledge.h"

void execute_warp_barrier(Warp *warp, const Instruction *instruction, uint32_t mask) {
    while (mask) {
        uint32_t members = (uint32_t)lanes_of(warp, instruction, 0)[__builtin_ctz(mask)] & mask;
        knowledge_share(warp, members);
        mask &= ~members;
    }
}

// A waiting lane's pc is already past its barrier.
static void deliver_votes(Warp *warp, uint32_t mask, const Barrier *barrier) {
    FOR_EACH_LANE (lane, mask) {
        const Instruction *instruction = &warp->launch->kernel->code.items[warp->pcs[lane] - 1];
        if (HAS(instruction, red))
            lanes_of(warp, instruction, 0)[lane] =
                (uint64_t)(HAS(instruction, popc)  ? barrier->true_votes
                           : HAS(instruction, and) ? barrier->true_votes == barrier->votes
                                                   : barrier->true_votes > 0);
    }
}

// A barrier counts whole warps.
static void release_if_complete(Launch *launch, Block *block, Barrier *barrier) {
    int arrived = 0;
    for (int i = 0; i < launch->warp_count; i++)
        arrived += barrier->arrived[i] && !(block->warps[i].live & ~barrier->arrived[i]);
    if (!arrived || (barrier->threads && arrived < barrier->threads / LANES))
        return;
    for (int i = 0; !barrier->threads && i < launch->warp_count; i++)
        if (block->warps[i].live & ~barrier->arrived[i])
            return;
    for (int i = 0; i < launch->warp_count; i++) {
        Warp *warp = &block->warps[i];
        knowledge_acquire(warp, barrier->waiting[i], barrier->known);
        if (barrier->votes)
            deliver_votes(warp, barrier->waiting[i], barrier);
        warp->waiting &= ~barrier->waiting[i];
    }
    knowledge_drop(launch, &barrier->known);
    *barrier = (Barrier){0};
}

// bar.sync a, b; bar.arrive a, b; bar.red d, a, b, predicate. The count `b` may be left out.
void execute_barrier(Warp *warp, const Instruction *instruction, uint32_t mask) {
    int first = HAS(instruction, red);
    uint32_t number = uniform_operand(warp, instruction, first, mask);
    bool has_count = instruction->operands.count - 2 * first > 1;
    uint32_t threads = has_count ? uniform_operand(warp, instruction, first + 1, mask) : 0;
    if (number >= BARRIERS || threads % LANES || threads > (uint32_t)(warp->launch->warp_count * LANES))
        fault(warp, -1, "there is no barrier %u for %u threads", number, threads);
    Barrier *barrier = &warp->block->barriers[number];
    if (barrier->known && barrier->threads != (int)threads)
        fault(warp, -1, "barrier %u is for %u threads here, and for %d in another warp", number, threads,
              barrier->threads);
    if (barrier->arrived[warp->index] & mask)
        fault(warp, -1, "the warp arrives at barrier %u twice before it completes", number);
    barrier->threads = (int)threads;
    barrier->arrived[warp->index] |= mask;
    knowledge_release(warp, mask, &barrier->known);
    if (HAS(instruction, red)) {
        barrier->votes += __builtin_popcount(mask);
        barrier->true_votes += __builtin_popcount(
            mask & lanes_where(warp, item_at(warp, instruction, instruction->operands.count - 1, 0)));
    }
    if (!HAS(instruction, arrive)) {
        barrier->waiting[warp->index] |= mask;
        warp->waiting |= mask;
        warp_divert(warp, mask, warp->pc + 1);
        warp->yields = true;
    }
    release_if_complete(warp->launch, warp->block, barrier);
}

static void finish_cluster_phase_if_complete(Launch *launch, Cluster *cluster) {
    for (uint32_t rank = 0; rank < launch->shape.cluster_blocks; rank++)
        for (int i = 0; i < launch->warp_count; i++)
            if (cluster->blocks[rank].warps[i].live & ~cluster->blocks[rank].warps[i].arrived_in_cluster)
                return;
    for (uint32_t rank = 0; rank < launch->shape.cluster_blocks; rank++)
        for (int i = 0; i < launch->warp_count; i++) {
            Warp *warp = &cluster->blocks[rank].warps[i];
            warp->passes_cluster = warp->arrived_in_cluster;
            warp->arrived_in_cluster = 0;
        }
    knowledge_add(launch, &cluster->known, cluster->arriving);
    launch->idle_polls = 0;
}

void execute_cluster_arrive(Warp *warp, const Instruction *instruction, uint32_t mask) {
    if ((warp->arrived_in_cluster | warp->passes_cluster) & mask)
        fault(warp, -1, "the warp arrives at the cluster's barrier twice without a wait");
    warp->arrived_in_cluster |= mask;
    uint32_t releasing = HAS(instruction, relaxed) ? 0 : mask;
    FOR_EACH_LANE (lane, mask)
        releasing |= (uint32_t)(warp->threads[lane].fence_time != 0) << lane;
    knowledge_release(warp, releasing, &warp->block->cluster->arriving);
    finish_cluster_phase_if_complete(warp->launch, warp->block->cluster);
}

void execute_cluster_wait(Warp *warp, const Instruction *instruction, uint32_t mask) {
    (void)instruction;
    if (mask & ~warp->passes_cluster) {
        warp_divert(warp, mask, warp->pc);
        warp_poll(warp);
        return;
    }
    warp->passes_cluster &= ~mask;
    knowledge_acquire(warp, mask, warp->block->cluster->known);
}

void barriers_notice_exit(Warp *warp) {
    for (Barrier *barrier = warp->block->barriers; barrier < warp->block->barriers + BARRIERS; barrier++)
        if (barrier->known)
            release_if_complete(warp->launch, warp->block, barrier);
    finish_cluster_phase_if_complete(warp->launch, warp->block->cluster);
}
