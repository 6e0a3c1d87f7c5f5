version: 6
name: console and CAN
values:
  image: build/Debug/nucleo-f446re_demo.elf
steps:
  - {device: dut, action: flash, image_path: "${image}"}
  - {device: dut_uart, action: uart_open, fail_on: [HardFault]}
  - {device: dut_can, action: can_open}
  - {device: dut, action: reset}
  - device: dut_uart
    action: uart_read
    comparator: {equals: Hello World}
    timeout_s: 5

  # The board says that it is ready, ten times a second.
  - device: dut_can
    action: can_read
    comparator: {message: Heartbeat, signal: State, equals: Ready}
    timeout_s: 5
  - device: dut_can
    action: can_period
    comparator: {message: Heartbeat}
    period_ms: {min: 80, max: 120}
    duration_s: 1

  # It replies only when asked, and gives the same temperature on both wires.
  - device: dut_can
    action: can_absent
    comparator: {message: SensorReply}
    duration_s: 0.1
  - device: dut_can
    action: can_command
    message: SensorRequest
    signals: {Tag: 7}
    comparator: {message: SensorReply, signal: Temperature, range: {min: 20, max: 30}}
    timeout_s: 1
  - device: dut_uart
    action: uart_command
    text: temp
    comparator: {pattern: 'temp=(\d+)C', range: {min: 20, max: 30}}
    timeout_s: 1
