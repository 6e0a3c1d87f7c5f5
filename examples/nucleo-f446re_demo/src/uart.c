#include "uart.h"

#include "stm32f446.h"

#define USART2_SR REGISTER(0x40004400)
#define USART2_DR REGISTER(0x40004404)
#define USART2_BRR REGISTER(0x40004408)
#define USART2_CR1 REGISTER(0x4000440C)

enum { RXNE = 1 << 5, TXE = 1 << 7 };
enum { RE = 1 << 2, TE = 1 << 3, RXNEIE = 1 << 5, UE = 1 << 13 };
enum { BAUD = 115200 };

static volatile uint8_t input[256];
static volatile uint8_t input_head, input_tail;

void uart_init(void)
{
    enable_clock(&RCC_APB1ENR, 17);
    connect_pin(GPIOA, 2, 7);
    connect_pin(GPIOA, 3, 7);
    USART2_BRR = (CLOCK_HZ + BAUD / 2) / BAUD;
    USART2_CR1 = UE | TE | RE | RXNEIE;
    enable_irq(USART2_IRQ);
}

void USART2_IRQHandler(void)
{
    while ((uint8_t)(input_head + 1) != input_tail) {
        if (!(USART2_SR & RXNE)) {
            return;
        }
        input[input_head++] = (uint8_t)USART2_DR;
    }
    USART2_CR1 = UE | TE | RE; /* full: uart_get listens again once it has emptied the buffer */
}

void uart_put(char c)
{
    while (!(USART2_SR & TXE)) {
    }
    USART2_DR = (uint8_t)c;
}

void uart_print(const char *text)
{
    while (*text) {
        uart_put(*text++);
    }
}

void uart_print_int(int32_t number)
{
    if (number < 0) {
        uart_put('-');
    }
    if (number / 10) {
        uart_print_int(number < 0 ? -(number / 10) : number / 10);
    }
    uart_put((char)('0' + (number < 0 ? -(number % 10) : number % 10)));
}

bool uart_has_input(void)
{
    return input_head != input_tail;
}

int uart_get(void)
{
    if (!uart_has_input()) {
        return -1;
    }
    int byte = input[input_tail++];
    if (!uart_has_input()) {
        USART2_CR1 = UE | TE | RE | RXNEIE;
    }
    return byte;
}
