/* The vector table, and the way from a reset to main. */
#include "stm32f446.h"

extern uint32_t stack_top[], data_load[], data_start[], data_end[], bss_start[], bss_end[];

int main(void);

void Default_Handler(void)
{
    for (;;) {
    }
}

__attribute__((weak)) void HardFault_Handler(void)
{
    for (;;) {
    }
}

#define OPTIONAL __attribute__((weak, alias("Default_Handler")))
OPTIONAL void SVC_Handler(void);
OPTIONAL void PendSV_Handler(void);
OPTIONAL void SysTick_Handler(void);
OPTIONAL void CAN1_RX0_IRQHandler(void);
OPTIONAL void USART2_IRQHandler(void);

void Reset_Handler(void)
{
    /* volatile, or the compiler would call memcpy and memset, and there is no C library. */
    const uint32_t *from = data_load;
    for (volatile uint32_t *to = data_start; to < data_end; to++) {
        *to = *from++;
    }
    for (volatile uint32_t *to = bss_start; to < bss_end; to++) {
        *to = 0;
    }
    main();
    Default_Handler();
}

__attribute__((section(".isr_vector"), used)) static void (*const vectors[])(void) = {
    [0] = (void (*)(void))stack_top,
    [1] = Reset_Handler,
    [2] = Default_Handler,
    [3] = HardFault_Handler,
    [11] = SVC_Handler,
    [14] = PendSV_Handler,
    [15] = SysTick_Handler,
    [16 + CAN1_RX0_IRQ] = CAN1_RX0_IRQHandler,
    [16 + USART2_IRQ] = USART2_IRQHandler,
};
