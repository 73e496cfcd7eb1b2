"""The checks that a Cython module makes, as it starts, of the classes and C functions that it takes from others.

`check.py` gives the verdict, `mentions.py` picks the modules whose code is worth reading, `imports.py` reads what one
expects, `exports.py` what the other has, and `strings.py` unpacks the string tables of Cython 3.2 and later.
The rules are those of Cython/Utility/ImportExport.c.
"""
