/* One planted fault, chosen with a define. Each faulting line ends with its name. */
#include <stdint.h>

#define APART __attribute__((noipa))

void (*volatile callback)(void);
uint32_t *volatile pointer = (uint32_t *)0x30000000;
volatile uint32_t sink;
uint64_t task_stack[64];

APART void null_call(void)
{
    sink = 1;
    callback(); /* null_call */
    sink = 2;
}

APART void null_tail_call(void)
{
    sink = 1;
    callback(); /* null_tail_call */
}

APART void bad_pointer(void)
{
    sink = 1;
    sink = *pointer; /* bad_pointer */
    sink = 2;
}

APART void undefined_instruction(void)
{
    sink = 1;
    __asm__ volatile("udf #0"); /* undefined_instruction */
    sink = 2;
}

static inline __attribute__((always_inline)) void inlined_write(void)
{
    *pointer = 5; /* inlined_write */
    sink = 3;
}

APART void overflow(void)
{
    volatile uint32_t large[40];
    large[0] = 1;
    if (large[0]) {
        overflow();
    }
    sink = large[0];
}

APART void outer(void)
{
    volatile uint32_t local[5];
    local[0] = 1;
    FAULT(); /* calls the fault */
    sink = local[0];
}

#ifdef IN_INTERRUPT
void SVC_Handler(void)
{
    outer();
    sink = 0;
}
#endif

#ifdef BUSY_HANDLER
APART void report(void)
{
    for (;;) {
        sink++;
    }
}

void HardFault_Handler(void)
{
    volatile uint32_t saved[7];
    saved[0] = 1;
    report();
    sink = saved[0];
}
#endif

int main(void)
{
#ifdef WITH_FLOATS
    *(volatile uint32_t *)0xE000ED88 = 0xF << 20;
    __asm__ volatile(".fpu fpv4-sp-d16; dsb; isb; vmov s0, r0; .fpu softvfp");
#endif
#if defined IN_INTERRUPT
    __asm__ volatile("svc #0");
#elif defined IN_TASK
    __asm__ volatile("msr psp, %0; msr control, %1; isb" ::"r"(task_stack + 64), "r"(2));
    outer();
#else
    outer();
#endif
    for (;;) {
        sink = 0;
    }
}
