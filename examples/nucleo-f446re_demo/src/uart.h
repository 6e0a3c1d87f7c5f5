/* USART2 at 115200 8N1, which the Nucleo's ST-Link offers as a serial port. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void uart_init(void);
void uart_put(char c);
void uart_print(const char *text);
void uart_print_int(int32_t number);
bool uart_has_input(void);
/* The next byte, or -1 if none has arrived. */
int uart_get(void);
