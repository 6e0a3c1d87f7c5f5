/* CAN1 at 500 kbit/s on PB8 (RX) and PB9 (TX), for data frames with standard identifiers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct can_frame {
    uint32_t id;
    uint32_t length;
    union {
        uint8_t bytes[8];
        uint32_t words[2];
    };
};

/* Only frames with this identifier are received. */
void can_init(uint32_t accepted_id);
/* Never waits: with no bus, the mailboxes fill up and this returns false. */
bool can_send(const struct can_frame *frame);
bool can_has_input(void);
bool can_receive(struct can_frame *frame);
