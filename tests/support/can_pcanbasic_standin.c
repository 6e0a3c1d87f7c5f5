/* A stand-in for PEAK's PCAN-Basic library, for python-can's real driver to load.
 *
 * Its bus is two named pipes in the folder $PCAN_STAND_IN, and a file there selects a fault.
 * As with the real one, only one process can have the channel. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { OK = 0, EMPTY = 0x20, SEND_QUEUE_FULL = 0x80, IN_USE = 0x400, BAD_PARAMETER = 0x4000 };
enum { RECEIVE_EVENT = 3, API_VERSION = 5, LISTEN_ONLY = 8, CHANNEL_COUNT = 0x2a, CHANNELS = 0x2b };

struct message { uint32_t id; uint8_t type, length, data[64]; };
struct event { uint64_t micros; uint32_t status; struct message message; };
struct timestamp { uint32_t millis; uint16_t overflow, micros; };
struct channel { uint16_t handle; uint8_t type, controller; uint32_t features; char name[33]; };

static int incoming = -1, outgoing = -1, listen_only;

static int open_named(const char *name, int flags)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("PCAN_STAND_IN"), name);
    return open(path, flags | O_CLOEXEC, 0600);
}

static int fault(const char *name)
{
    int found = open_named(name, O_RDONLY);
    return found >= 0 && !close(found);
}

uint32_t CAN_InitializeFD(uint16_t channel, const char *rate)
{
    int claim = open_named("to_host", O_RDWR | O_NONBLOCK);
    if (flock(claim, LOCK_EX | LOCK_NB)) {
        close(claim);
        return IN_USE;
    }
    incoming = claim;
    outgoing = open_named("from_host", O_RDWR);
    int note = open_named("rate", O_WRONLY | O_CREAT | O_TRUNC);
    dprintf(note, "%s", rate);
    return close(note);
}

uint32_t CAN_Initialize(uint16_t channel, uint16_t registers)
{
    char rate[8];
    snprintf(rate, sizeof rate, "%04x", registers);
    return CAN_InitializeFD(channel, rate);
}

uint32_t CAN_Uninitialize(uint16_t channel)
{
    close(incoming);
    close(outgoing);
    incoming = outgoing = -1;
    listen_only = 0;
    return OK;
}

uint32_t CAN_SetValue(uint16_t channel, uint8_t key, const void *value, uint32_t size)
{
    if (key == LISTEN_ONLY) {
        if (fault("acks"))
            return BAD_PARAMETER;
        listen_only = *(const int *)value && !fault("pretends");
    }
    return OK;
}

uint32_t CAN_GetValue(uint16_t channel, uint8_t key, void *value, uint32_t size)
{
    switch (key) {
    case API_VERSION: strcpy(value, "4.8.0"); return OK;
    case RECEIVE_EVENT: *(int *)value = incoming; return OK;
    case LISTEN_ONLY: *(int *)value = listen_only; return OK;
    case CHANNEL_COUNT: *(int *)value = 1; return OK;
    case CHANNELS: *(struct channel *)value = (struct channel){0x51, 5, 0, 0, "PCAN-USB"}; return OK;
    default: return BAD_PARAMETER;
    }
}

static uint32_t take(void *message, size_t size, uint64_t *micros)
{
    struct event event;
    if (read(incoming, &event, sizeof event) != sizeof event)
        return EMPTY;
    memcpy(message, &event.message, size);
    *micros = event.micros;
    return event.status;
}

uint32_t CAN_ReadFD(uint16_t channel, void *message, uint64_t *micros)
{
    return take(message, 6 + 64, micros);
}

uint32_t CAN_Read(uint16_t channel, void *message, struct timestamp *stamp)
{
    uint64_t micros = 0;
    uint32_t status = take(message, 6 + 8, &micros);
    *stamp = (struct timestamp){micros / 1000, 0, micros % 1000};
    return status;
}

static uint32_t give(const void *message, size_t size)
{
    struct event event = {0};
    if (fault("full"))
        return SEND_QUEUE_FULL;
    memcpy(&event.message, message, size);
    return write(outgoing, &event, sizeof event) == sizeof event ? OK : SEND_QUEUE_FULL;
}

uint32_t CAN_Write(uint16_t channel, const void *message) { return give(message, 6 + 8); }

uint32_t CAN_WriteFD(uint16_t channel, const void *message) { return give(message, 6 + 64); }

uint32_t CAN_GetErrorText(uint32_t status, uint16_t language, char *text)
{
    sprintf(text, "stand-in status %#x", status);
    return OK;
}
