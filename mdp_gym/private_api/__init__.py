"""The only package that uses private names of CPython, numpy and Gymnasium.

Importing these modules checks nothing. `UnsupportedVersionError` is raised on first use of a
feature that the installed version lacks, so all other features keep working.
"""
