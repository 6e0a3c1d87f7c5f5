# `hilgate init` and `hilgate init --sim` take the device names and the DBC file from here.
# It describes the simulated board; the comments give the same for a real one.
version: 1
workspace_root: /absolute/path/to/nucleo-f446re_demo
devices:
  dut:
    plugin: sim
    # plugin: openocd
    # interface_cfg: interface/stlink.cfg
    # target_cfg: target/stm32f4x.cfg
    permissions: {allow_flash: true, allow_reset: true, allow_debug_execution: true}
  dut_uart:
    plugin: sim_uart
    # plugin: serial
    # device: /dev/ttyACM0
    # baudrate: 115200
    permissions: {allow_write: true}
  dut_can:
    plugin: sim_can
    # plugin: socketcan
    # channel: can0
    dbc: demo.dbc
    permissions: {allow_write: true}
