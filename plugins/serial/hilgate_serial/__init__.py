"""The `serial` backend: UARTs, USB serial ports and ptys, through pyserial."""
