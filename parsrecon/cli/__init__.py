"""One thin module for each subcommand: parse, call the library, print.

They import the library inside their functions, so that help and completion stay quick.
"""
