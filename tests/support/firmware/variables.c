/* Variables of every kind, and functions to stop in. */
#include <stdbool.h>
#include <stdint.h>

#define KEPT __attribute__((used))
#ifndef MARKER
#define MARKER 0x1234
#endif

enum mode { OFF, ON, BROKEN = -3 };
struct node {
    int16_t value;
    struct node *next;
};
struct sensor {
    float temperature_c;
    enum mode mode;
    char name[8];
    unsigned ready : 1;
    int trim : 5;
    unsigned code : 12;
    union {
        uint32_t word;
        uint8_t bytes[4];
    };
};

struct sensor sensor = {21.7f, ON, "1.10", 1, -7, 0xabc, {0x04030201}};
struct node last = {-2, 0}, first = {1, &last};
struct node *head = &first;
int16_t grid[2][3] = {{1, 2, 3}, {4, 5, -6}};
uint32_t samples[4] = {10, 20, 30, 40};
uint8_t large[6000] = {7};
double precise = 0.1;
float undefined = __builtin_nanf("");
int32_t negative = -1;
uint64_t wide = 0xfedcba9876543210;
bool enabled = true;
KEPT static uint32_t secret = 0x5ec2e7;
volatile uint32_t marker, ticks, order, target;
const uint8_t padding[2048] = {1};

static inline __attribute__((always_inline)) void inlined(uint32_t value)
{
    target = value; /* inlined */
}

__attribute__((noinline)) void tick(void)
{
    static volatile uint32_t calls;
    calls++;
    /* a comment in tick */
    ticks++; /* counted */
}

__attribute__((noinline)) void ordered(void)
{
    inlined(1);
    order = 0;
}

__attribute__((noinline)) void never(void)
{
    inlined(2);
}

int main(void)
{
    marker = MARKER;
    for (;;) {
        tick();
        if (order == 1) {
            ordered();
        } else if (order == 2) {
            __asm__ volatile("udf #0"); /* faults */
        } else if (order == 3) {
            __asm__ volatile("bkpt #0"); /* asserts */
        } else if (order == 99) {
            never();
        }
    }
}
