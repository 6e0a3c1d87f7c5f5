"""RTT: a serial port made of ring buffers in the target's RAM, reached through any probe."""
