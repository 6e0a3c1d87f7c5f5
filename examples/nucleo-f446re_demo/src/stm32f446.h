/* The few STM32F446 registers that this firmware uses (reference manual RM0390). */
#pragma once

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* The internal oscillator, which drives the core and both buses after a reset. */
#define CLOCK_HZ 16000000u

#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB1ENR REGISTER(0x40023840)

#define GPIOA 0x40020000u
#define GPIOB 0x40020400u
#define GPIO_MODER(port) REGISTER((port) + 0x00)
#define GPIO_PUPDR(port) REGISTER((port) + 0x0C)
#define GPIO_AFR(port, pin) REGISTER((port) + 0x20 + (pin) / 8 * 4)

#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define NVIC_ISER(irq) REGISTER(0xE000E100 + (irq) / 32 * 4)

enum { CAN1_RX0_IRQ = 20, USART2_IRQ = 38 };

static inline void enable_irq(unsigned irq)
{
    NVIC_ISER(irq) = 1u << irq % 32;
}

static inline void enable_clock(volatile uint32_t *enable_register, unsigned bit)
{
    *enable_register |= 1u << bit;
    (void)*enable_register; /* the clock needs two cycles to reach the peripheral */
}

/* The pull-up keeps a line idle when nothing is connected to it. */
static inline void connect_pin(uint32_t port, unsigned pin, uint32_t function)
{
    enable_clock(&RCC_AHB1ENR, (port - GPIOA) / 0x400);
    GPIO_AFR(port, pin) |= function << pin % 8 * 4;
    GPIO_PUPDR(port) |= 1u << pin * 2;
    GPIO_MODER(port) |= 2u << pin * 2;
}
