#include "can.h"
#include "console.h"
#include "sensor.h"
#include "stm32f446.h"
#include "uart.h"

/* demo.dbc describes these messages. */
enum { HEARTBEAT = 0x100, SENSOR_REQUEST = 0x200, SENSOR_REPLY = 0x201 };
enum { TICK_MS = 20, HEARTBEAT_MS = 100 };

volatile uint32_t uptime_ms;
uint32_t heartbeat_count;

void SysTick_Handler(void)
{
    uptime_ms += TICK_MS;
}

void HardFault_Handler(void)
{
    uart_print("HardFault\r\n");
    for (;;) {
    }
}

void send_heartbeat(void)
{
    struct can_frame frame = {.id = HEARTBEAT, .length = 2};
    frame.bytes[0] = (uint8_t)heartbeat_count++;
    frame.bytes[1] = (uint8_t)sensor.state;
    can_send(&frame);
}

void answer_request(const struct can_frame *request)
{
    sensor_update();
    int16_t tenths = (int16_t)(sensor.temperature_c * 10);
    struct can_frame reply = {.id = SENSOR_REPLY, .length = 3};
    reply.bytes[0] = request->length ? request->bytes[0] : 0;
    reply.bytes[1] = (uint8_t)tenths;
    reply.bytes[2] = (uint8_t)(tenths >> 8);
    can_send(&reply);
}

/* Masked, so that input cannot slip in between the check and the sleep. */
static void sleep_until_needed(void)
{
    __asm volatile("cpsid i" ::: "memory");
    if (!uart_has_input() && !can_has_input()) {
        __asm volatile("wfi");
    }
    __asm volatile("cpsie i" ::: "memory");
}

int main(void)
{
    uart_init();
    can_init(SENSOR_REQUEST);
    sensor_update();
    SYST_RVR = CLOCK_HZ / 1000 * TICK_MS - 1;
    SYST_CVR = 0;
    SYST_CSR = 7; /* on, with its interrupt, from the core's clock */
    uart_print("Hello World\r\n");

    for (;;) {
        console_poll();
        struct can_frame request;
        while (can_receive(&request)) {
            answer_request(&request);
        }
        if (uptime_ms - heartbeat_count * HEARTBEAT_MS >= HEARTBEAT_MS) {
            send_heartbeat();
        }
        sleep_until_needed();
    }
}
