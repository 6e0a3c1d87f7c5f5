"""The RS-3005P and KA3005P bench supplies."""
