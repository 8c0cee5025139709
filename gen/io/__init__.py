"""Reads and writes file formats. A reader gives records, which hold a file's fields before a task has checked them."""
