// Dimension-order routing on a torus.
#include "sim/timing/links.h"

void links_route(const Instruction *mesh, int from, int to, Route *route) {
    route->count = 0;
    int stride = (int)instruction_devices(mesh);
    for (int axis = 0; axis < mesh->count - 2; axis++) {
        int size = mesh->operands[2 + axis];
        stride /= size;
        int at = from / stride % size, goal = to / stride % size;
        bool goes_down = 2 * ((goal - at + size) % size) > size;
        while (at != goal) {
            int next = (at + (goes_down ? size - 1 : 1)) % size;
            route->hops[route->count++] = (Hop){from, axis, goes_down};
            from += (next - at) * stride;
            at = next;
        }
    }
}
