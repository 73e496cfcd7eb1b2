"""`--import`: really imports each native package, and lets that correct the scan. `run.py` shows the stages."""
