"""What the four detectors share, and the loop that drives one."""
