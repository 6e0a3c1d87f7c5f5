"""What has happened to the board, so that a test can prove what has not."""


class Counters:
    def __init__(self) -> None:
        self.connections = 0
        self.connections_refused = 0
        self.transactions = 0
        self.resets = 0
        self.boots = 0
        self.halts = 0
        self.breakpoint_hits = 0
        self.faults = 0
        self.sector_erases = 0
        self.mass_erases = 0
        self.bytes_programmed = 0
        self.option_byte_writes = 0
        self.uart_bytes_in = 0
        self.uart_bytes_out = 0
        self.can_frames_in = 0
        self.can_frames_out = 0
        self.power_cuts = 0
