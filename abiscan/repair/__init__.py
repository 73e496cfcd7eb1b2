"""`abiscan fix`: find a cure, try it on paper, and carry it out.

diagnoses -> leads -> a Wish -> the releases that uv resolves -> a Trial -> Plan -> commands -> apply
"""
