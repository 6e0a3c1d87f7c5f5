#include "sensor.h"

#ifdef PLANT_DEFECT
#define SAMPLES_AVERAGED 3 /* the defect: the sum of four samples is divided by three */
#else
#define SAMPLES_AVERAGED 4
#endif

struct sensor sensor;
int16_t samples[4] = {231, 234, 236, 239};

void sensor_update(void)
{
    int32_t sum = 0;
    for (int i = 0; i < 4; i++) {
        sum += samples[i];
    }
    sensor.temperature_c = (float)sum / (10 * SAMPLES_AVERAGED);
    sensor.state = sensor.temperature_c > 85 ? SENSOR_OVERHEATED : SENSOR_READY;
    sensor.readings++;
}
