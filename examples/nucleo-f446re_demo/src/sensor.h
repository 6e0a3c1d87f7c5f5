/* A make-believe thermometer, so that the example needs nothing but the board. */
#pragma once

#include <stdint.h>

enum sensor_state { SENSOR_OFF, SENSOR_READY, SENSOR_OVERHEATED };

struct sensor {
    float temperature_c;
    enum sensor_state state;
    uint32_t readings;
};

extern struct sensor sensor;
/* In tenths of a degree. */
extern int16_t samples[4];

void sensor_update(void);
