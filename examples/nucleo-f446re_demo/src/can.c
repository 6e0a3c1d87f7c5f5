#include "can.h"

#include "stm32f446.h"

#define CAN1(offset) REGISTER(0x40006400 + (offset))
#define CAN_MCR CAN1(0x000)
#define CAN_MSR CAN1(0x004)
#define CAN_TSR CAN1(0x008)
#define CAN_RF0R CAN1(0x00C)
#define CAN_IER CAN1(0x014)
#define CAN_BTR CAN1(0x01C)
#define CAN_TX(mailbox, word) CAN1(0x180 + 16 * (mailbox) + 4 * (word))
#define CAN_RX(word) CAN1(0x1B0 + 4 * (word))
#define CAN_FMR CAN1(0x200)
#define CAN_FS1R CAN1(0x20C)
#define CAN_FA1R CAN1(0x21C)
#define CAN_F0R1 CAN1(0x240)
#define CAN_F0R2 CAN1(0x244)

enum { IDENTIFIER, LENGTH, DATA_LOW, DATA_HIGH };
enum { INRQ = 1, TXFP = 1 << 2, ABOM = 1 << 6, INAK = 1, FINIT = 1 };
enum { TME = 7 << 26, FMP = 3, RFOM = 1 << 5, FMPIE0 = 1 << 1 };
enum { TXRQ = 1, RTR = 1 << 1, IDE = 1 << 2 };

/* 16 time quanta a bit, sampled at 87.5%. */
enum { BITRATE = 500000, SEGMENT_1 = 13, SEGMENT_2 = 2 };

void can_init(uint32_t accepted_id)
{
    enable_clock(&RCC_APB1ENR, 25);
    connect_pin(GPIOB, 8, 9);
    connect_pin(GPIOB, 9, 9);

    CAN_MCR = INRQ;
    for (int tries = 10000; !(CAN_MSR & INAK); tries--) {
        if (!tries) {
            return; /* the bus is stuck; the console must work all the same */
        }
    }
    uint32_t prescaler = CLOCK_HZ / BITRATE / (1 + SEGMENT_1 + SEGMENT_2);
    CAN_BTR = (SEGMENT_2 - 1) << 20 | (SEGMENT_1 - 1) << 16 | (prescaler - 1);

    CAN_FMR |= FINIT;
    CAN_FS1R = 1;
    CAN_F0R1 = accepted_id << 21;
    CAN_F0R2 = 0x7FFu << 21 | IDE | RTR;
    CAN_FA1R = 1;
    CAN_FMR &= ~FINIT;

    CAN_IER = FMPIE0;
    enable_irq(CAN1_RX0_IRQ);
    CAN_MCR = TXFP | ABOM; /* it joins the bus by itself once that is idle */
}

/* The interrupt only wakes the main loop, which empties the FIFO. */
void CAN1_RX0_IRQHandler(void)
{
    CAN_IER = 0;
}

bool can_send(const struct can_frame *frame)
{
    uint32_t status = CAN_TSR;
    if (!(status & TME)) {
        return false;
    }
    uint32_t mailbox = status >> 24 & 3;
    CAN_TX(mailbox, LENGTH) = frame->length;
    CAN_TX(mailbox, DATA_LOW) = frame->words[0];
    CAN_TX(mailbox, DATA_HIGH) = frame->words[1];
    CAN_TX(mailbox, IDENTIFIER) = frame->id << 21 | TXRQ;
    return true;
}

bool can_has_input(void)
{
    return CAN_RF0R & FMP;
}

bool can_receive(struct can_frame *frame)
{
    if (!can_has_input()) {
        return false;
    }
    frame->id = CAN_RX(IDENTIFIER) >> 21;
    frame->length = CAN_RX(LENGTH) & 0xF;
    frame->words[0] = CAN_RX(DATA_LOW);
    frame->words[1] = CAN_RX(DATA_HIGH);
    CAN_RF0R = RFOM;
    while (CAN_RF0R & RFOM) {
    }
    CAN_IER = FMPIE0;
    return true;
}
