/* A stand-in for an RTT library, with the same block.
   It prints BANNER, then answers in capitals. */
#include <stdint.h>

#ifndef BANNER
#define BANNER "ready\n"
#endif
#ifndef ANSWER
#define ANSWER(c) (c >= 'a' ? c - 'a' + 'A' : c)
#endif
#ifndef MODE
#define MODE 2 /* wait when the ring is full */
#endif

struct ring {
    const char *name;
    volatile char *buffer;
    uint32_t size, written, read, flags;
};

#ifdef MOVED
uint32_t pushes_the_block[300] = {1};
#endif
volatile struct {
    char id[16];
    int32_t ups, downs;
    struct ring up[2], down[2];
} _SEGGER_RTT;
volatile char up_buffer[256], down_buffer[64];
volatile uint32_t bystander[4], flood, burst;

static void put(char c)
{
    volatile struct ring *ring = &_SEGGER_RTT.up[0];
    uint32_t next = (ring->written + 1) % sizeof up_buffer;
    while (next == ring->read) {
        if (MODE != 2) {
            return;
        }
    }
    up_buffer[ring->written] = c;
    ring->written = next;
}

/* As the library's default mode: all of a message, or none of it. */
static void put_whole_line(uint32_t size)
{
    volatile struct ring *ring = &_SEGGER_RTT.up[0];
    if ((ring->read - ring->written - 1) % sizeof up_buffer >= size) {
        while (size--) {
            put(size ? 'x' : '\n');
        }
    }
}

int main(void)
{
#ifdef LATE
    for (volatile int i = 0; i < LATE; i++) {
    }
#endif
    _SEGGER_RTT.ups = _SEGGER_RTT.downs = 2;
    _SEGGER_RTT.up[0].buffer = up_buffer;
    _SEGGER_RTT.up[0].size = sizeof up_buffer;
    _SEGGER_RTT.up[0].flags = MODE;
    _SEGGER_RTT.down[0].buffer = down_buffer;
    _SEGGER_RTT.down[0].size = sizeof down_buffer;
    for (int i = 10; i >= 0; i--) {
        _SEGGER_RTT.id[i] = "SEGGER RTT"[i];
    }
    for (const char *c = BANNER; *c; c++) {
        put(*c);
    }
    volatile struct ring *ring = &_SEGGER_RTT.down[0];
    for (;;) {
        if (ring->read != ring->written) {
            char c = down_buffer[ring->read];
            ring->read = (ring->read + 1) % sizeof down_buffer;
            put(ANSWER(c));
        }
        for (; burst; burst--) {
            put_whole_line(100);
        }
        for (; flood; flood--) {
            put('x');
        }
    }
}
