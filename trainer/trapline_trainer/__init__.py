"""Networks, fitting and calibration."""
