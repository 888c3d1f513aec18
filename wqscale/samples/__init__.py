"""Field tables, field spectra and their match-ups with overpasses."""
