"""What helps to write a spec: all its faults at once, its layout, and a language server.

Each starts from an `Outline`, which any text has, however broken.
"""
