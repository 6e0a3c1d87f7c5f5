"""DWARF debug data, read one compile unit at a time: a large file has too much to parse it all."""
