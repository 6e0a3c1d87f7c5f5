/* Line commands on the UART. */
#pragma once

void console_poll(void);
