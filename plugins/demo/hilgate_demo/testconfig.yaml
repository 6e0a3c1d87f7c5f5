version: 6
name: console
values:
  image: build/Debug/nucleo-f446re_demo.elf
steps:
  - {device: dut, action: flash, image_path: "${image}"}
  - {device: dut_uart, action: uart_open, fail_on: [HardFault]}
  - {device: dut, action: reset}
  - device: dut_uart
    action: uart_read
    comparator: {equals: Hello World}
    timeout_s: 5
  - device: dut_uart
    action: uart_command
    text: ping
    comparator: {equals: pong}
    timeout_s: 5
  - device: dut_uart
    action: uart_command
    text: temp
    comparator: {pattern: 'temp=(\d+)C', range: {min: 20, max: 30}}
    timeout_s: 1
