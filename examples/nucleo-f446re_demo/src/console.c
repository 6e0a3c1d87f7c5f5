#include "console.h"

#include "sensor.h"
#include "uart.h"

/* What follows `prefix` in `text`, or null if it starts otherwise. */
static const char *after(const char *text, const char *prefix)
{
    while (*prefix) {
        if (*text++ != *prefix++) {
            return 0;
        }
    }
    return text;
}

static bool equals(const char *text, const char *word)
{
    const char *rest = after(text, word);
    return rest && !*rest;
}

__attribute__((noinline)) void crash(void)
{
    (void)*(volatile uint32_t *)0x30000000; /* nothing is at this address */
}

void handle_command(const char *line)
{
    if (equals(line, "ping")) {
        uart_print("pong");
    } else if (equals(line, "version")) {
        uart_print("version=1.0.0");
    } else if (equals(line, "temp")) {
        sensor_update();
        uart_print("temp=");
        uart_print_int((int32_t)sensor.temperature_c);
        uart_print("C");
    } else if (after(line, "echo ")) {
        uart_print(after(line, "echo "));
    } else if (equals(line, "crash")) {
        crash();
    } else {
        uart_print("ERROR unknown command");
    }
    uart_print("\r\n");
}

void console_poll(void)
{
    static char line[128];
    static unsigned length;

    for (int c; (c = uart_get()) >= 0;) {
        if (c != '\r' && c != '\n') {
            if (length < sizeof line) {
                line[length++] = (char)c;
            }
        } else if (length == sizeof line) {
            length = 0;
            uart_print("ERROR line too long\r\n");
        } else if (length) {
            line[length] = 0;
            length = 0;
            handle_command(line);
        }
    }
}
