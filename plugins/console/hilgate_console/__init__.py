"""Tools and plan steps for any Transport, and the matcher that judges its output."""

from hilgate_console import exchange, steps, tools

OPERATIONS = [
    tools.com_ports_list,
    tools.com_session_start,
    tools.com_session_stop,
    tools.com_write,
    tools.com_read,
    tools.monitor_read,
    exchange.com_exchange,
    exchange.exchange,
    steps.uart_open,
    steps.uart_close,
    steps.uart_read,
    steps.uart_expect,
    steps.uart_command,
    steps.uart_absent,
]
