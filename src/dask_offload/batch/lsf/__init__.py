"""IBM Spectrum LSF, from 10.1.0.2."""
