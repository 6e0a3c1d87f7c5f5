"""An ELF's symbols (`elf`), and whether they describe what is on the board (`onboard`)."""
