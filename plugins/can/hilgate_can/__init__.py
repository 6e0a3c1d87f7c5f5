"""Operations on a CAN bus: sessions, sending, reading and verdicts."""

from hilgate_can import sending, traffic, verdicts

OPERATIONS = [
    traffic.can_buses_list,
    traffic.can_session_start,
    traffic.can_session_stop,
    sending.can_send,
    traffic.can_read,
    verdicts.can_exchange,
    sending.can_send_periodic,
    sending.can_stop_periodic,
    traffic.can_open,
    traffic.can_close,
    verdicts.can_expect,
    verdicts.can_absent,
    verdicts.can_period,
]
