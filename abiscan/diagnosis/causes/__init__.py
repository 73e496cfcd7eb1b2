"""One file for each kind of cause. `../table.py` lists them in the order in which they are tried."""
