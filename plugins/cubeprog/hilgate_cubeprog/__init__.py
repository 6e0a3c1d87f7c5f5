"""The backend for ST-Link probes through the command line of STM32CubeProgrammer."""
