"""Networks of real values, and their way to int8: fusion, calibration and quantising."""
