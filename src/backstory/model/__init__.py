"""Records and the rules about them. No I/O and no clock."""
