"""What every layer needs: errors, sensors, grids, flags, files and the futures runner."""
